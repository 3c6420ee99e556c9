"""From child rows to the members that includes add to a document. One query serves all parents."""

import contextlib
from collections.abc import Callable, Generator, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

from binsync.errors import RowError
from binsync.mapping.foreign_keys.references import Reference, key_at
from binsync.mapping.joins.crowding import Crowding
from binsync.mapping.joins.demands import Demand, Share, demand_of, shares_of
from binsync.mapping.joins.edges import Edge
from binsync.mapping.joins.groups import LARGEST, MOST_TOKENS, TOKEN_SIZE, Group, Grouper, grouping_key, too_large
from binsync.mapping.joins.tree import Join
from binsync.mapping.rendering import Function
from binsync.model.child_queries import EVERY_ROW, Block, ChildQuery, Need
from binsync.model.schema import Table
from binsync.model.values import Key, Row, key_text

NO_TOKENS = frozenset[str]()

Fetcher = Callable[[Sequence[Edge], ChildQuery], Generator[Block, None, None]]
References = Callable[[Table, Edge], Sequence[Reference]]


@dataclass(slots=True)
class Included:
    """What the includes give one row."""

    members: dict[str, Any]
    tokens: Set[str] = NO_TOKENS  # Of the foreign keys by which a cascade could change the members.
    size: int = 0
    failure: str = ""

    def fields(self) -> dict[str, Any]:
        if self.failure:
            raise RowError(self.failure)
        return self.members


class Assembler:
    """The includes of one table, whose rows have their columns at `positions`."""

    def __init__(
        self, joins: Sequence[Join], positions: Mapping[str, int], references: References, readable: bool
    ) -> None:
        demands = []
        for join in joins:
            linked = references(join.edges[0].child, join.edges[0]) if len(join.edges) > 1 else ()
            demands.append(demand_of(join, references(join.table, join.edges[-1]), linked))
        self.queries = [SharedQuery(share, positions, references, readable) for share in shares_of(demands)]
        branches = [branch for query in self.queries for branch in query.branches]
        self.every_token = set[str]().union(*(branch.every_token for branch in branches))
        # `combine` makes a row's Included from its group in each branch, with the members in the rule's order.
        function = Function({})
        placed = sorted(enumerate(branches), key=lambda pair: demands.index(pair[1].demand))
        groups = {f"row[{at}]": branch for at, branch in placed}
        members = ", ".join(f"{function.refer(branch.join.name)}: {group}.value" for group, branch in groups.items())
        tokens = " | ".join(f"{group}.tokens" for group, branch in groups.items() if branch.every_token)
        size = " + ".join(f"{group}.size" for group in groups)
        self.combine = function.build(
            f"{function.refer(Included)}({{{members}}}, {tokens or function.refer(NO_TOKENS)}, {size})"
        )

    def assemble(self, rows: Sequence[Row], fetch: Fetcher) -> list[Included]:
        """Raises RowError if they are too large together, or if any fails; fewer at a time may then succeed."""
        by_branch = [groups for query in self.queries for groups in query.groups_of(rows, fetch)]
        results = [*map(self.combine, zip(*by_branch, strict=True))]
        if sum([result.size + TOKEN_SIZE * len(result.tokens) for result in results]) > LARGEST:
            raise too_large()
        return results


class SharedQuery:
    """Reads for the includes of one share."""

    def __init__(self, share: Share, above: Mapping[str, int], references: References, readable: bool) -> None:
        demands, counted = share.demands, share.order is None
        link_columns = [name for each in demands for name in each.link_columns(counted)]
        columns = [name for each in demands for name in each.columns(counted)]
        columns += [name for each in demands if each.join.order != share.order for name, _ in each.join.order]
        self.edges, link_where = demands[0].join.edges, demands[0].link_where
        self.query = ChildQuery(
            (), link_where, (*dict.fromkeys(link_columns),), (*dict.fromkeys(columns),), share.order
        )
        self.branches = [
            Branch(demand, Grouper(demand, self.query, place), above, references, readable)
            for place, demand in enumerate(demands)
        ]
        self.crowding = Crowding()

    def groups_of(self, parents: Sequence[Row], fetch: Fetcher) -> list[list[Group]]:
        """For each branch, the group of each parent."""
        places = [branch.places_of(parents) for branch in self.branches]
        keys = [branch.keys_of(each, parents) for branch, each in zip(self.branches, places, strict=True)]
        found = self._read(keys, fetch) if any(keys) else [{} for _ in keys]
        each = zip(self.branches, places, found, strict=True)
        return [branch.finish(own, groups, fetch) for branch, own, groups in each]

    def _read(self, keys: Sequence[Mapping[Hashable, Key]], fetch: Fetcher) -> list[dict[Hashable, Group]]:
        needs = [
            Need([*own.values()], branch.demand.where, branch.join.order, branch.demand.limit)
            for branch, own in zip(self.branches, keys, strict=True)
        ]
        query = replace(self.query, needs=needs)
        limited = [need for need in needs if need.limit and not any(covers(other, need) for other in needs)]
        if not limited:
            return self._gather(query, keys, fetch)[0]
        seeks, wanted = sum(len(each.parents) for each in limited), sum(map(most_shown, limited))
        # Several conditions that each seek would each pass over the same children, of which few may meet any.
        allowance = self.crowding.allowance(seeks, sum(need.where != EVERY_ROW for need in limited) > 1)
        while allowance is not None:
            most = 2 * wanted + seeks * allowance
            found, count = self._gather(replace(query, most=most), keys, fetch)
            if count < most:
                self.crowding.note_fit(seeks)
                return found
            reached = sum(bool(group.rows or group.ranked) for groups in found for group in groups.values())
            allowance = self.crowding.after_overflow(seeks, count // max(reached, 1))
        return self._gather(replace(query, by_parent=True), keys, fetch)[0]

    def _gather(
        self, query: ChildQuery, keys: Sequence[Iterable[Hashable]], fetch: Fetcher
    ) -> tuple[list[dict[Hashable, Group]], int]:
        """With the number of rows that came."""
        found, count, size = [{place: Group([], set()) for place in own} for own in keys], 0, 0
        with contextlib.closing(fetch(self.edges, query)) as blocks:
            for rows, sizes in blocks:
                count += len(rows)
                for branch, groups in zip(self.branches, found, strict=True):
                    size += branch.grouper.add(zip(rows, sizes, strict=True), groups)
                if size > LARGEST:
                    if query.most and count + sum(len(unread.rows) for unread in blocks) == query.most:
                        return found, query.most  # These may be rows that the limits leave out.
                    raise too_large()
        return found, count


class Branch:
    """One include: which parents have it, and what their groups become."""

    def __init__(
        self, demand: Demand, grouper: Grouper, above: Mapping[str, int], references: References, readable: bool
    ) -> None:
        self.demand, self.grouper, self.join = demand, grouper, demand.join
        join, own_at = demand.join, grouper.positions
        self.when = join.when.bind(above) if join.when else None
        self.parent_places = [above[name] for name in join.edges[0].parent_columns]
        self.parent_key = grouping_key(join.edges[0], self.parent_places)
        self.below = Assembler(join.joins, own_at, references, readable) if join.joins else None
        self.every_token = {reference.any_token for reference in (*demand.own, *demand.linked)}
        self.every_token |= self.below.every_token if self.below else set()
        function = Function(own_at, readable)
        self.render = function.build(function.json(join.value) if join.value else function.object(join.fields))
        self.label = join.key.bind(own_at) if join.key else None

    def places_of(self, parents: Sequence[Row]) -> list[Hashable]:
        when, parent_key = self.when, self.parent_key
        return [parent_key(row) if when(row) else None for row in parents] if when else [*map(parent_key, parents)]

    def keys_of(self, places: Sequence[Hashable], parents: Sequence[Row]) -> dict[Hashable, Key]:
        examples = dict(zip(places, parents, strict=True))
        examples.pop(None, None)
        return {place: key_at(row, self.parent_places) or () for place, row in examples.items()}

    def finish(self, places: Sequence[Hashable], groups: Mapping[Hashable, Group], fetch: Fetcher) -> list[Group]:
        nothing = Group([], set(), value=self._value([], [], 0))
        if groups:
            self.grouper.settle(groups.values())
            self._render(list(groups.values()), fetch)
        return [groups.get(place, nothing) for place in places]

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


def most_shown(need: Need) -> int:
    return len(need.parents) * (need.limit or 0)


def covers(whole: Need, limited: Need) -> bool:
    """Whether all the rows that the limit would spare are read anyway."""
    return not whole.limit and whole.where in (EVERY_ROW, limited.where) and {*whole.parents} >= {*limited.parents}
