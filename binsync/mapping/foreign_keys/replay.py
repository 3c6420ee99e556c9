"""What a cascade did, worked out as InnoDB does it.

The children are those of a snapshot from before the cascade, with every change that the stream has shown since the
snapshot was taken. The only I/O is the `read` that the caller gives.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from binsync.errors import Unfit
from binsync.mapping.foreign_keys.cascades import ACTIONS, CascadeGraph
from binsync.mapping.foreign_keys.links import spellings
from binsync.mapping.foreign_keys.references import Reference, key_at
from binsync.model.collation import Dialect
from binsync.model.job_requests import Image
from binsync.model.schema import ForeignKey, Table, TableName
from binsync.model.values import Change, Key, Row

MOST_ROWS = 20_000  # For one replay. A larger cascade is repaired by a comparison, which needs little memory.
PARENTS_PER_QUERY = 500

Read = Callable[[Table, Sequence[str], int, tuple[Sequence[str], Sequence[Key]]], list[Row]]
Parent = tuple[Image, Image | None]  # Its referenced columns before and after; None once it is deleted.


class Unknown(Exception):
    """What the cascade did can't be told for certain."""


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
        for key in above:
            if key.parent in tables and spellings(table, key.columns) != spellings(
                tables[key.parent], key.parent_columns
            ):
                raise Unfit("it spells its parents' values in another way")
        self.key_places = self.places(table.key)
        self.references = {key: (Reference(table, key.columns, dialect), self.places(key.columns)) for key in above}
        self.has_generated = any(table.column(name).generated for name in columns)

    def places(self, names: Iterable[str]) -> list[int]:
        return [self.columns.index(self.table.column(name).name) for name in names]

    def token(self, key: ForeignKey, row: Row) -> str | None:
        """Equal for rows that refer to one parent."""
        reference, places = self.references[key]
        return reference.token(values) if (values := key_at(row, places)) else None

    def image(self, row: Row) -> Image:
        return dict(zip(self.columns, row, strict=True))


class Replay:
    """For one snapshot. Tell it of each change to a child, in order, from before the snapshot was taken."""

    def __init__(self, graph: CascadeGraph, children: Mapping[TableName, Child], read: Read) -> None:
        self.graph, self.children, self.read = graph, children, read
        self.noted: list[tuple[TableName, Sequence[Change]]] = []  # They are filed only once a cascade needs them.
        self.rows: defaultdict[TableName, dict[Key | None, Row | None]] = defaultdict(dict)
        self.referring: defaultdict[str, dict[Key | None, None]] = defaultdict(dict)  # By token; some have moved on.
        self.fetched: set[str] = set()
        self.count = self.allowance = 0  # The rows that it holds; and those that this replay may yet change.

    def note(self, table: TableName, changes: Sequence[Change]) -> None:
        self.noted.append((table, changes))
        self.count += len(changes)

    def cascades(self, table: TableName, parents: Sequence[Parent]) -> dict[TableName, list[Change]]:
        """The changes that these parents set off. After Unknown, the replay is of no more use."""
        for name, changes in self.noted:
            for change in changes:
                self._file(self.children[name], change)
        self.noted, self.allowance = [], MOST_ROWS
        found: defaultdict[TableName, list[Change]] = defaultdict(list)
        self._descend(table, parents, found)
        return found

    def _descend(self, table: TableName, parents: Sequence[Parent], found: dict[TableName, list[Change]]) -> None:
        for key in self.graph.below(table):
            moves = list(acting(key, parents))
            if moves and key.child not in self.children:
                raise Unknown
            self._fetch(key, [values for values, _ in moves])
            if changes := [change for values, new in moves for change in self._act(key, values, new)]:
                child = self.children[key.child]
                found[key.child] += changes
                lower = [(child.image(old), child.image(new) if new else None) for old, new in changes if old]
                self._descend(key.child, lower, found)

    def _act(self, key: ForeignKey, values: Key, new: Sequence[object] | None) -> Iterator[Change]:
        child = self.children[key.child]
        (reference, places), rows = child.references[key], self.rows[key.child]
        token = reference.token(values)
        for row in [row for at in self.referring[token] if (row := rows[at]) and child.token(key, row) == token]:
            self.allowance -= 1
            if self.allowance < 0 or (new is not None and child.has_generated):
                raise Unknown
            given = dict(zip(places, new or (), strict=False))
            change = row, None if new is None else tuple(given.get(at, value) for at, value in enumerate(row))
            self._file(child, change)
            yield change

    def _fetch(self, key: ForeignKey, parents: Sequence[Key]) -> None:
        if not parents:
            return
        child = self.children[key.child]
        tokens = {child.references[key][0].token(values): values for values in parents}
        wanted = [values for token, values in tokens.items() if token not in self.fetched]
        for first in range(0, len(wanted), PARENTS_PER_QUERY):
            matching = key.columns, wanted[first : first + PARENTS_PER_QUERY]
            for row in self.read(child.table, child.columns, MOST_ROWS, matching):
                self.count += 1
                if child.token(key, row) not in tokens or self.count > 5 * MOST_ROWS:
                    raise Unknown
                if key_at(row, child.key_places) not in self.rows[key.child]:
                    self._file(child, (None, row))
        self.fetched.update(tokens)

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
        # A CHAR column would drop the spaces.
        if action == "SET DEFAULT" or any(isinstance(value, str) and value.endswith(" ") for value in new or ()):
            raise Unknown
        if new and action == "CASCADE" and len(names) > 1 and any(isinstance(value, str) for value in old):
            raise Unknown  # InnoDB leaves an unchanged part in the child's own letter case.
        yield values, [None] * len(names) if action == "SET NULL" else list(new) if new else None


def values_of(image: Image, names: Sequence[str]) -> list[object]:
    found = {name.lower(): value for name, value in image.items()}
    return [found[name] for name in names]
