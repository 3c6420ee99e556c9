"""What a cascade did, worked out as InnoDB does it.

The children are those of a snapshot from before the cascade, with every change that the stream has shown since the
snapshot was taken. The only I/O is the `read` that the caller gives.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from binsync.errors import Unfit
from binsync.mapping.foreign_keys.cascades import ACTIONS, CascadeGraph, acts, lowered, sets_off
from binsync.mapping.foreign_keys.links import spellings
from binsync.mapping.foreign_keys.references import Reference, key_at
from binsync.model.collation import Dialect
from binsync.model.job_requests import Image
from binsync.model.schema import ForeignKey, Table, TableName
from binsync.model.values import Change, Key, Row

# For one replay. A larger cascade is repaired by a comparison, which needs little memory.
MOST_ROWS, MOST_BYTES = 20_000, 8 << 20
PARENTS_PER_QUERY = 500
DEEPEST_CASCADE = 15  # InnoDB refuses more.

Read = Callable[[Table, Sequence[str], int, tuple[Sequence[str], Sequence[Key]]], list[Row]]
Parent = tuple[Image, Image | None]  # Its referenced columns before and after; None once it is deleted.


class Unknown(Exception):
    """What the cascade did can't be told for certain."""


def completed(graph: CascadeGraph, tables: Mapping[TableName, Table]) -> CascadeGraph:
    """With the keys that no rule sees, but that change rows which a later cascade may reach."""
    keys, kept = list(graph.keys), set(graph.keys)
    for lower in keys:
        higher = tables[lower.parent].foreign_keys if lower.parent in tables else ()
        for key in (*tables[lower.child].foreign_keys, *(each for each in higher if sets_off(each, lower))):
            if acts(key) and key not in kept:
                keys.append(key)
                kept.add(key)
    return graph if len(keys) == len(graph.keys) else CascadeGraph(tables.values(), kept.__contains__)


def origins(graph: CascadeGraph, key: ForeignKey) -> set[TableName]:
    """The tables whose changes may set it off."""
    return {each.parent for each in (key, *graph.leading_to(key.parent))}


class Child:
    """A table that cascades reach, whose rows have these columns. Raises Unfit if they can't be replayed."""

    def __init__(
        self,
        table: Table,
        columns: Sequence[str],
        graph: CascadeGraph,
        tables: Mapping[TableName, Table],
        dialect: Dialect,
    ) -> None:
        self.table, self.columns, above = table, columns, graph.above(table.name)
        if not table.key:
            raise Unfit("its rows can't be told apart")
        if not all(is_spelled_alike(key, tables) for key in above):
            raise Unfit("it spells its parents' values in another way")
        self.below, self.key_places = graph.below(table.name), self.places(table.key)
        self.references = {key: (Reference(table, key.columns, dialect), self.places(key.columns)) for key in above}
        self.has_generated = any(table.column(name).generated for name in columns)
        # For a key that updates a row (True) or deletes it: the tables whose cascades may also come by another key,
        # where the outcome depends on which of the two InnoDB ran first.
        self.contested: defaultdict[tuple[ForeignKey, bool], set[TableName]] = defaultdict(set)
        telling = lowered([*table.key, *(name for each in self.below for name in each.parent_columns)])
        for updating, other in itertools.permutations(above, 2):
            if lowered(updating.columns) & (telling | lowered(other.columns)):
                self.contested[updating, True] |= origins(graph, other)
                for key in filter(
                    lambda it: it.on_delete == "SET NULL", (updating, *graph.leading_to(updating.parent))
                ):
                    if key is updating or any(sets_off(key, lower) for lower in graph.below(key.child)):
                        self.contested[other, False] |= origins(graph, key)

    def places(self, names: Iterable[str]) -> list[int]:
        return [self.columns.index(self.table.column(name).name) for name in names]

    def token(self, key: ForeignKey, row: Row) -> str | None:
        """Equal for rows that refer to one parent."""
        reference, places = self.references[key]
        return reference.token(values) if (values := key_at(row, places)) else None

    def image(self, row: Row) -> Image:
        return dict(zip(self.columns, row, strict=True))


class Replay:
    """For one snapshot. Tell it of each change to a child, in order, from before the snapshot was taken.

    `child` raises Unknown for a table that can't be replayed.
    """

    def __init__(self, graph: CascadeGraph, child: Callable[[TableName], Child], read: Read) -> None:
        self.graph, self.child, self.read = graph, child, read
        # They are filed only once a cascade needs their table.
        self.noted: defaultdict[TableName, list[Sequence[Change]]] = defaultdict(list)
        self.rows: defaultdict[TableName, dict[Key | None, Row | None]] = defaultdict(dict)
        self.referring: defaultdict[str, dict[Key | None, None]] = defaultdict(dict)  # By token; some have moved on.
        self.fetched: set[str] = set()
        self.count = self.size = 0  # The rows that it holds, and roughly their bytes.
        self.allowance = 0  # The rows that this replay may yet change.

    def load(self) -> float:
        """Above 1, it should take no more."""
        return max(self.count / MOST_ROWS, self.size / MOST_BYTES) / 2

    def note(self, table: TableName, changes: Sequence[Change], size: int) -> None:
        self.noted[table].append(changes)
        self.count, self.size = self.count + len(changes), self.size + size

    def cascades(self, table: TableName, parents: Sequence[Parent]) -> dict[TableName, list[Change]]:
        """The changes that these parents set off. After Unknown, the replay is of no more use."""
        self.allowance = MOST_ROWS
        found: defaultdict[TableName, list[Change]] = defaultdict(list)
        for _, run in itertools.groupby(parents, lambda parent: parent[1] is None):  # Only alike changes commute.
            self._descend(table, self.graph.below(table), list(run), found)
        return found

    def prefetch(self, table: TableName, parents: Sequence[Parent], depth: int = DEEPEST_CASCADE) -> None:
        """Read in a few queries what these parents will need, if they are then replayed one at a time."""
        for key in self.graph.below(table) if depth else ():
            if values := [values for values, _ in acting(key, parents)]:
                child = self.child(key.child)
                if (rows := self._fetch(child, key, values)) and key.on_delete == "CASCADE":
                    self.prefetch(key.child, [(child.image(row), None) for row in rows], depth - 1)

    def _descend(
        self,
        root: TableName,
        keys: Sequence[ForeignKey],
        parents: Sequence[Parent],
        found: dict[TableName, list[Change]],
    ) -> None:
        for key in keys:
            if not (moves := list(acting(key, parents))):
                continue
            child = self.child(key.child)
            self._fetch(child, key, [values for values, _ in moves])
            changes = [change for values, new in moves for change in self._act(root, child, key, values, new)]
            if changes:
                found[key.child] += changes
            if changes and child.below:
                lower = [(child.image(old), child.image(new) if new else None) for old, new in changes if old]
                self._descend(root, child.below, lower, found)

    def _act(
        self, root: TableName, child: Child, key: ForeignKey, values: Key, new: Sequence[object] | None
    ) -> Iterator[Change]:
        (reference, places), rows = child.references[key], self.rows[key.child]
        token, given = reference.token(values), dict(zip(places, new or (), strict=False))
        is_certain = root not in child.contested[key, new is not None] and not (new and child.has_generated)
        for row in [
            row for at in self.referring.pop(token, ()) if (row := rows[at]) and child.token(key, row) == token
        ]:
            self.allowance -= 1
            if self.allowance < 0 or not is_certain:
                raise Unknown
            change = row, None if new is None else tuple(given.get(at, value) for at, value in enumerate(row))
            self._file(child, change)
            yield change

    def _fetch(self, child: Child, key: ForeignKey, parents: Sequence[Key]) -> list[Row]:
        """Returns the rows that were new to it."""
        for changes in self.noted.pop(key.child, ()):
            for change in changes:
                self._file(child, change)
        if len(self.fetched) > MOST_ROWS:  # They only save queries.
            self.fetched.clear()
        tokens = {child.references[key][0].token(values): values for values in parents}
        wanted, unseen = [values for token, values in tokens.items() if token not in self.fetched], []
        for first in range(0, len(wanted), PARENTS_PER_QUERY):
            matching = key.columns, wanted[first : first + PARENTS_PER_QUERY]
            rows = self.read(child.table, child.columns, MOST_ROWS, matching)
            self.count, self.size = self.count + len(rows), self.size + sum(len(repr(row)) for row in rows)
            if self.load() > 2 or any(child.token(key, row) not in tokens for row in rows):
                raise Unknown
            unseen += [row for row in rows if key_at(row, child.key_places) not in self.rows[key.child]]
        for row in unseen:
            self._file(child, (None, row))
        self.fetched.update(tokens)
        return unseen

    def _file(self, child: Child, change: Change) -> None:
        (old, new), rows = change, self.rows[child.table.name]
        if old is not None:
            rows[key_at(old, child.key_places)] = None
        if new is not None:
            rows[at := key_at(new, child.key_places)] = new
            for token in filter(None, (child.token(key, new) for key in child.references)):
                self.referring[token][at] = None


def acting(key: ForeignKey, parents: Iterable[Parent]) -> Iterator[tuple[Key, Sequence[object] | None]]:
    """For each parent that sets the key off: its former values, and those that its children get; None deletes them."""
    names = [name.lower() for name in key.parent_columns]
    for images in parents:
        old, new = (image and values_of(image, names) for image in images)
        action = key.on_update if new else key.on_delete
        if not old or old == new or action not in ACTIONS or not (values := key_at(tuple(old), range(len(names)))):
            continue
        # No query finds the children by a text with bytes that Unicode lacks.
        if action == "SET DEFAULT" or any("\ufffd" in text for text in values) or any(map(may_be_cut, new or ())):
            raise Unknown
        if new and action == "CASCADE" and len(names) > 1 and any(isinstance(value, str) for value in old):
            raise Unknown  # InnoDB leaves an unchanged part in the child's own letter case.
        yield values, [None] * len(names) if action == "SET NULL" else list(new) if new else None


def may_be_cut(value: object) -> bool:
    """A child's CHAR column would drop the spaces."""
    return isinstance(value, str) and value.endswith(" ")


def is_spelled_alike(key: ForeignKey, tables: Mapping[TableName, Table]) -> bool:
    parent = tables.get(key.parent)
    return not parent or spellings(tables[key.child], key.columns) == spellings(parent, key.parent_columns)


def values_of(image: Image, names: Sequence[str]) -> list[object]:
    found = {name.lower(): value for name, value in image.items()}
    return [found[name] for name in names]
