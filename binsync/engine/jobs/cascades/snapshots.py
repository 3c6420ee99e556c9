"""Snapshots that are a few seconds old, from which a lane that is current learns the rows of a cascade.

A snapshot serves once the stream has passed all that it shows: each cascade after that is one that it doesn't. So
there are two, and the older serves until the newer can.
"""

import contextlib
import functools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import structlog

from binsync.engine.pipeline.table_route import mapper_for
from binsync.engine.plan.active_plan import ActivePlan
from binsync.engine.plan.plan import Plan
from binsync.errors import MALFORMED, Outage, Unfit
from binsync.mapping.foreign_keys.cascades import CascadeGraph
from binsync.mapping.foreign_keys.replay import Child, Parent, Replay, Unknown, acting, completed
from binsync.mapping.table_mapper import TableMapper
from binsync.model.schema import Table, TableName
from binsync.model.values import Change, Row
from binsync.source.protocol import Offset
from binsync.source.tables import Matching, Snapshot

RENEW_SECONDS, OLDEST_SECONDS = 2, 20  # An open snapshot keeps the server from purging old versions of rows.
RETRY_SECONDS, FAILED_SECONDS = 0.1, 10

log = structlog.get_logger()


@dataclass
class Taken:
    snapshot: Snapshot
    replay: Replay
    shows: Offset
    at: float


class CascadeSnapshots:
    def __init__(self, active: ActivePlan) -> None:
        self.active = active
        self.plan: Plan | None = None  # For which the next four were made.
        self.keys = CascadeGraph(())
        self.children: set[TableName] = set()  # None at all where there is no need of snapshots.
        self.mappers: dict[TableName, TableMapper] = {}
        self.replayable: dict[TableName, Child | None] = {}  # On first use: a pattern may have hundreds of tables.
        self.serving: Taken | None = None
        self.next: Taken | None = None
        self.spare: list[Snapshot] = []
        self.take_at = self.connect_at = 0.0
        self.refusal = ""

    def graph(self) -> CascadeGraph:
        """The foreign keys that a replay follows. It is empty in a lane that searches for cascaded rows."""
        if (plan := self.active.plan) is not self.plan:
            self.forget()
            self.keys = CascadeGraph(()) if plan.links_output else completed(plan.graph, plan.tables)
            self.plan, self.mappers, self.replayable = plan, {}, {}
            self.children = {key.child for key in self.keys.keys}
            if not self.children:
                self.close()
        return self.keys

    def step(self, passed: Offset, is_behind: bool, await_visible: Callable[[], object]) -> None:
        """Between two blocks."""
        self.graph()
        if not self.children:
            return
        now = time.monotonic()
        self._drop(lambda each: now - each.at > OLDEST_SECONDS)
        serving = self.serving
        is_due = now - serving.at > RENEW_SECONDS or serving.replay.load() > 0.5 if serving else not is_behind
        may_take = not self.next and now >= self.take_at and (self.spare or now >= self.connect_at)
        if is_due and may_take and passed.covers(self.active.plan.read_until):
            await_visible()
            self._take(now)
        if self.next and passed.covers(self.next.shows):
            self._drop(lambda each: each is serving)
            self.serving, self.next = self.next, None

    def note(self, mapper: TableMapper, changes: Sequence[Change], size: int) -> None:
        """Of a table that cascades reach."""
        if not (self.serving or self.next) or not (child := self._replayable(name := mapper.table.name)):
            return
        if mapper.columns != child.columns:
            self.forget()
        for each in self.serving, self.next:
            if each:
                each.replay.note(name, changes, size)
                if each.replay.load() > 1:
                    self._drop(lambda it: it.replay.load() > 1)

    def prefetch(self, table: TableName, parents: Sequence[Parent]) -> None:
        self.graph()
        try:
            if self.serving:
                self.serving.replay.prefetch(table, parents)
        except Unknown:
            self._drop(lambda each: each is self.serving)

    def replayed(self, table: TableName, parents: Sequence[Parent]) -> Mapping[TableName, list[Change]] | None:
        """The changes that these parents set off. None if they can't be known."""
        graph = self.graph()
        with contextlib.suppress(Unknown):
            if self.serving:
                size, found = self.serving.replay.size, self.serving.replay.cascades(table, parents)
                for name, changes in found.items():
                    if self.next:
                        self.next.replay.note(name, changes, (self.serving.replay.size - size) // len(found))
                return found
            if not any(any(acting(key, parents)) for key in graph.below(table)):
                return {}
        self.forget()
        return None

    def unlock(self) -> None:
        """After a block, before the lane may wait for its sink. Another is taken as soon as can be."""
        if self.serving and self.serving.snapshot.holds_locks:
            self._drop(lambda each: each.snapshot.holds_locks)
            self.take_at = 0

    def forget(self) -> None:
        """Rows have changed in a way that the replays weren't told of."""
        self._drop(lambda _: True)

    def forget_if_among(self, tables: Iterable[TableName]) -> None:
        """The same, for rows of these tables."""
        graph, names = self.graph(), set(map(self.active.plan.spelling, tables))
        if any(key.parent in names or key.child in names for key in graph.keys):
            self.forget()

    def close(self) -> None:
        for snapshot in [*self.spare, *(each.snapshot for each in (self.serving, self.next) if each)]:
            snapshot.close()
        self.spare, self.serving, self.next = [], None, None

    def _replayable(self, name: TableName) -> Child | None:
        if name not in self.replayable and (plan := self.plan):
            self.replayable[name] = None
            with contextlib.suppress(Unfit, KeyError):  # A later plan may have more tables.
                mapper = self.mappers[name] = mapper_for(plan, plan.tables[name], self.active.stamp, self.keys)
                if not mapper.zoned.steps:
                    self.replayable[name] = Child(mapper.table, mapper.columns, self.keys, plan.tables, plan.dialect)
        return self.replayable.get(name)

    def _child(self, name: TableName) -> Child:
        if not (child := self._replayable(name)):
            raise Unknown
        return child

    def _take(self, now: float) -> None:
        snapshot, self.take_at = self.spare.pop() if self.spare else None, now + RETRY_SECONDS
        is_spare = bool(snapshot)  # The server may have closed it for being idle.
        try:
            if not (snapshot := snapshot or self.active.source.snapshot()):
                self.children = set()
                return
            replay = Replay(self.keys, self._child, functools.partial(self._read, snapshot))
            self.next = Taken(snapshot, replay, snapshot.take(), now)
        except Outage as error:
            if snapshot:
                snapshot.close()
            if not is_spare:
                if str(error) != self.refusal:
                    log.warning("no snapshot, so a cascade costs a comparison", cause=str(error))
                self.connect_at, self.refusal = now + FAILED_SECONDS, str(error)

    def _read(self, snapshot: Snapshot, table: Table, columns: Sequence[str], limit: int, by: Matching) -> list[Row]:
        try:
            chunk = snapshot.read(table, columns, limit, by)
            # Once pt-online-schema-change has swapped them, the name leads to the copy, which then lacked rows. That
            # swap gets no repair, so this read must fail if the copy has lost its name.
            if str(table.name) in self.active.checkpoint.online_copies:
                copy = replace(table, name=table.name._replace(table=f"_{table.name.table}_new"))
                snapshot.read(copy, table.key, 1, (table.key, []))
        except (Outage, Unfit, *MALFORMED):  # As after DDL that the stream has yet to reach.
            raise Unknown from None
        if chunk.next:
            raise Unknown
        return chunk.rows

    def _drop(self, is_spent: Callable[[Taken], bool]) -> None:
        spent = [each for each in (self.serving, self.next) if each and is_spent(each)]
        for each in spent:
            self.serving, self.next = (None if it is each else it for it in (self.serving, self.next))
            try:
                each.snapshot.release()
                self.spare.append(each.snapshot)
            except Outage:
                each.snapshot.close()
