"""From child rows to the members that includes add to a document. Each include costs one fetch for all parents."""

import contextlib
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from binsync.errors import RowError
from binsync.mapping.foreign_keys.references import Reference, key_at
from binsync.mapping.joins.edges import Edge
from binsync.mapping.joins.tree import Join, parent_columns
from binsync.mapping.rendering import Function, Renderer
from binsync.model.schema import Table
from binsync.model.values import Key, Row, key_text

LARGEST = 10 << 20  # The included rows of one document, and of all the documents that are built at once.
ROW_OVERHEAD = 100  # So that a great many small rows count too.
MOST_TOKENS = 1000
TOKEN_SIZE = 24
NO_TOKENS = frozenset[str]()


@dataclass(frozen=True)
class Fetch:
    """A row holds `link_columns` of the link table, then `columns` of the included one, then any count."""

    join: Join
    link_columns: tuple[str, ...]
    columns: tuple[str, ...]
    grouped: bool  # MySQL does the counting.


Fetcher = Callable[[Fetch, Sequence[Key]], Generator[tuple[Row, int], None, None]]  # Rows in order, each with its size.
References = Callable[[Table, Edge], Sequence[Reference]]


@dataclass(slots=True)
class Included:
    """What the includes give one row."""

    members: dict[str, Any]
    tokens: Set[str] = NO_TOKENS  # Of the foreign keys of every row that was joined.
    size: int = 0
    failure: str = ""

    def fields(self) -> dict[str, Any]:
        if self.failure:
            raise RowError(self.failure)
        return self.members


@dataclass(slots=True)
class Group:
    """The children of one parent value."""

    rows: list[Row]
    tokens: set[str]
    count: int = 0
    size: int = 0
    value: Any = None


def too_large() -> RowError:
    return RowError(f"the included rows pass {LARGEST >> 20} MiB; add a `limit`, or fewer `fields`")


class Assembler:
    """The includes of one table, whose rows have their columns at `positions`."""

    def __init__(
        self, joins: Sequence[Join], positions: Mapping[str, int], references: References, readable: bool
    ) -> None:
        self.branches = [Branch(join, positions, references, readable) for join in joins]
        self.every_token = set[str]().union(*(branch.every_token for branch in self.branches))
        # `combine` makes a row's Included from its group in each branch.
        function, groups = Function({}), {f"row[{at}]": branch for at, branch in enumerate(self.branches)}
        members = ", ".join(f"{function.refer(branch.join.name)}: {group}.value" for group, branch in groups.items())
        tokens = " | ".join(f"{group}.tokens" for group, branch in groups.items() if branch.every_token)
        size = " + ".join(f"{group}.size" for group in groups)
        self.combine = function.build(
            f"{function.refer(Included)}({{{members}}}, {tokens or function.refer(NO_TOKENS)}, {size})"
        )

    def assemble(self, rows: Sequence[Row], fetch: Fetcher) -> list[Included]:
        """Raises RowError if they are too large together, or if any fails; fewer at a time may then succeed."""
        results = [*map(self.combine, zip(*(branch.groups_of(rows, fetch) for branch in self.branches), strict=True))]
        if sum([result.size + TOKEN_SIZE * len(result.tokens) for result in results]) > LARGEST:
            raise too_large()
        return results


class Branch:
    def __init__(self, join: Join, above: Mapping[str, int], references: References, readable: bool) -> None:
        self.join, first = join, join.edges[0]
        self.when = join.when.bind(above) if join.when else None
        self.parent_places = [above[name] for name in first.parent_columns]
        self.parent_key = grouping_key(first, self.parent_places)
        own = references(join.table, join.edges[-1])
        linked = references(first.child, first) if len(join.edges) > 1 else ()
        self.request = request = fetch_for(join, own, linked)
        link_at = {name: at for at, name in enumerate(request.link_columns)}
        own_at = {name: at for at, name in enumerate(request.columns, len(link_at))}
        self.child_key = grouping_key(first, [(link_at or own_at)[name] for name in first.child_columns])
        self.tokens = [*(each.renderer(own_at) for each in own), *(each.renderer(link_at) for each in linked)]
        conditions = [(join.where, own_at), (join.link_where, link_at)]
        self.conditions = [condition.bind(at) for condition, at in conditions if condition]
        self.below = Assembler(join.joins, own_at, references, readable) if join.joins else None
        self.every_token = {reference.any_token for reference in (*own, *linked)}
        self.every_token |= self.below.every_token if self.below else set()
        function = Function(own_at, readable)
        self.render = function.build(function.json(join.value) if join.value else function.object(join.fields))
        self.label = join.key.bind(own_at) if join.key else None

    def groups_of(self, parents: Sequence[Row], fetch: Fetcher) -> list[Group]:
        nothing = Group([], set(), value=self._value([], [], 0))
        when, parent_key = self.when, self.parent_key
        places = [parent_key(row) if when(row) else None for row in parents] if when else [*map(parent_key, parents)]
        examples = dict(zip(places, parents, strict=True))
        examples.pop(None, None)
        groups = {place: Group([], set()) for place in examples}
        if groups:
            keys = [key_at(row, self.parent_places) or () for row in examples.values()]
            with contextlib.closing(fetch(self.request, keys)) as rows:
                self._gather(groups, rows)
            self._render(list(groups.values()), fetch)
        return [groups.get(place, nothing) for place in places]

    def _gather(self, groups: Mapping[Hashable, Group], rows: Iterator[tuple[Row, int]]) -> None:
        child_key, tokens, conditions, total = self.child_key, self.tokens, self.conditions, 0
        counts, limit = self.join.kind == "count", self.join.limit
        for row, size in rows:
            if (group := groups.get(child_key(row))) is None:
                continue
            # Of rows that are left out too: a cascade may be what brings them in.
            if tokens and len(known := group.tokens) < MOST_TOKENS:
                for token in tokens:
                    if (text := token(row)) and text not in known:
                        known.add(text)
                        total += TOKEN_SIZE
            meets = not conditions or all(condition(row) for condition in conditions)
            if meets and counts:
                group.count += row[-1] if self.request.grouped else 1
            elif meets and len(group.rows) != limit:
                group.rows.append(row)
                size += ROW_OVERHEAD
                group.size += size
                total += size
            if total > LARGEST:
                raise too_large()

    def _render(self, groups: Sequence[Group], fetch: Fetcher) -> None:
        below = iter(self.below.assemble([row for each in groups for row in each.rows], fetch)) if self.below else None
        for group in groups:
            values = [*map(self.render, group.rows)]
            if below:
                for value, included in zip(values, below, strict=False):
                    value.update(included.members)
                    group.size += included.size
                    group.tokens |= included.tokens
            if len(group.tokens) >= MOST_TOKENS:
                group.tokens = self.every_token
            group.value = self._value(group.rows, values, group.count)

    def _value(self, rows: Sequence[Row], values: list[Any], count: int) -> Any:
        if self.join.kind == "count":
            return count
        if self.join.kind == "one":
            return values[0] if values else None
        if not self.label:
            return values
        members: dict[str, Any] = {}
        for label, value in zip(map(self.label, rows), values, strict=True):
            if label is not None:
                members.setdefault(key_text(label), value)
        return members


def fetch_for(join: Join, own: Sequence[Reference], linked: Sequence[Reference]) -> Fetch:
    joining = join.edges[0].child_columns
    if join.kind == "count" and not (join.where or join.link_where or own or linked):
        return Fetch(join, joining, (), True) if len(join.edges) > 1 else Fetch(join, (), joining, True)
    expressions = [*join.outputs(), *filter(None, [join.where])]
    columns = [name for each in expressions for name in each.columns] + parent_columns(join.joins)
    columns += [name for each in own for name in each.columns]
    if len(join.edges) == 1:
        return Fetch(join, (), tuple(dict.fromkeys([*joining, *columns])), False)
    link_columns = [
        *(name for each in linked for name in each.columns),
        *(join.link_where.columns if join.link_where else ()),
    ]
    return Fetch(join, tuple(dict.fromkeys([*joining, *link_columns])), tuple(dict.fromkeys(columns)), False)


def grouping_key(edge: Edge, places: Sequence[int]) -> Renderer:
    """Equal for the rows that join; None for a row that joins nothing."""
    if edge.normals == (None,):
        return itemgetter(places[0])
    parts = list(zip(places, edge.normals, strict=True))

    def key(row: Row) -> Hashable:
        if any(row[at] is None for at in places):
            return None
        return tuple([normal(row[at]) if normal else row[at] for at, normal in parts])

    return key
