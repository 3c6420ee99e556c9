"""Which rows a foreign key's action can change. InnoDB logs no event for them."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from binsync.model.schema import ForeignKey, Table, TableName
from binsync.model.values import Key

ACTIONS = ("CASCADE", "SET NULL", "SET DEFAULT")

Effects = dict[TableName, frozenset[str] | None]  # The columns changed, in lower case; None where rows are deleted.


def acts(key: ForeignKey) -> bool:
    return key.on_delete in ACTIONS or key.on_update in ACTIONS


def sets_off(key: ForeignKey, lower: ForeignKey) -> bool:
    deletes = key.on_delete == "CASCADE" and lower.on_delete in ACTIONS
    changes = lower.on_update in ACTIONS and bool(lowered(key.columns) & lowered(lower.parent_columns))
    return key.child == lower.parent and (deletes or changes)


def lowered(names: Iterable[str]) -> frozenset[str]:
    return frozenset(map(str.lower, names))


def grouped(keys: Iterable[ForeignKey], end: Callable[[ForeignKey], TableName]) -> dict[TableName, list[ForeignKey]]:
    found: dict[TableName, list[ForeignKey]] = {}
    for key in keys:
        found.setdefault(end(key), []).append(key)
    return found


class CascadeGraph:
    def __init__(self, tables: Iterable[Table], is_seen: Callable[[ForeignKey], bool] = lambda _: True) -> None:
        """Only the keys are kept whose action `is_seen` by some rule, or sets off one that is."""
        candidates = [key for table in tables for key in table.foreign_keys if acts(key)]
        by_child = grouped(candidates, lambda key: key.child)
        kept = set(found := list(filter(is_seen, candidates)))
        for lower in found:
            higher = [key for key in by_child.get(lower.parent, ()) if key not in kept and sets_off(key, lower)]
            found += higher
            kept.update(higher)
        self.keys = [key for key in candidates if key in kept]
        self.by_parent = grouped(self.keys, lambda key: key.parent)
        self.by_child = grouped(self.keys, lambda key: key.child)

    def below(self, parent: TableName) -> list[ForeignKey]:
        return list(self.by_parent.get(parent, ()))

    def above(self, child: TableName) -> list[ForeignKey]:
        return list(self.by_child.get(child, ()))

    def leading_to(self, table: TableName) -> list[ForeignKey]:
        found = self.above(table)
        for key in found:
            found += [higher for higher in self.above(key.parent) if higher not in found]
        return found

    def descendants(self, table: TableName) -> list[TableName]:
        """The table itself comes first."""
        found = [table]
        for parent in found:
            found += dict.fromkeys(key.child for key in self.below(parent) if key.child not in found)
        return found

    def effects(self, key: ForeignKey, deleted: bool) -> Effects:
        """Of deleting a parent, or of changing the columns that the key refers to."""
        effects: Effects = {}
        steps = [(key, deleted)]
        for step, parent_deleted in steps:
            action = step.on_delete if parent_deleted else step.on_update
            if action not in ACTIONS:
                continue
            rows_go, columns = parent_deleted and action == "CASCADE", lowered(step.columns)
            earlier = effects.get(step.child, frozenset())
            effects[step.child] = None if rows_go or earlier is None else earlier | columns
            reached = (each for each in self.below(step.child) if rows_go or columns & lowered(each.parent_columns))
            steps += [(each, rows_go) for each in reached if (each, rows_go) not in steps]
        return effects

    def renumbered(
        self, key: ForeignKey, new: Mapping[str, str], path: tuple[ForeignKey, ...] = ()
    ) -> Iterator[tuple[TableName, tuple[str, ...], Key]]:
        """Where the rows are now, at each depth, after the parent's columns (in lower case) took these values."""
        pairs = zip(key.columns, key.parent_columns, strict=True)
        values = {column.lower(): new[theirs.lower()] for column, theirs in pairs if theirs.lower() in new}
        if values and key.on_update == "CASCADE" and key not in path:
            yield key.child, tuple(values), tuple(values.values())
            for each in self.below(key.child):
                yield from self.renumbered(each, values, (*path, key))
