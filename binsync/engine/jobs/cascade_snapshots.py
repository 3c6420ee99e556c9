"""Snapshots that are a few seconds old, from which a lane that is current learns the rows of a cascade.

A snapshot serves once the stream has passed all that it shows: each cascade after that is one that it doesn't. So
there are two, and the older serves until the newer can.
"""

import contextlib
import functools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import structlog

from binsync.engine.pipeline.table_route import mapper_for
from binsync.engine.plan.active_plan import ActivePlan
from binsync.engine.plan.plan import Plan
from binsync.errors import MALFORMED, Outage, Unfit
from binsync.mapping.foreign_keys.replay import MOST_ROWS, Child, Parent, Replay, Unknown
from binsync.mapping.table_mapper import TableMapper
from binsync.model.schema import Table, TableName
from binsync.model.values import Change, Row
from binsync.source.protocol import Offset
from binsync.source.tables import Matching, Snapshot

RENEW_SECONDS, OLDEST_SECONDS = 2, 20  # An open snapshot keeps the server from purging old versions of rows.
RETRY_SECONDS, FAILED_SECONDS = 0.1, 10
MOST_BYTES = 8 << 20  # Of the changes noted since one was taken.

log = structlog.get_logger()


@dataclass
class Taken:
    snapshot: Snapshot
    replay: Replay
    shows: Offset
    at: float
    size: int = 0

    def load(self) -> float:
        """At 1 it holds as much as it may."""
        return max(self.size / MOST_BYTES, self.replay.count / (2 * MOST_ROWS))


class CascadeSnapshots:
    def __init__(self, active: ActivePlan) -> None:
        self.active = active
        self.plan: Plan | None = None  # For which the next two were made.
        self.mappers: dict[TableName, TableMapper] = {}
        self.children: dict[TableName, Child] = {}
        self.serving: Taken | None = None
        self.next: Taken | None = None
        self.spare: list[Snapshot] = []
        self.take_at = 0.0

    def step(self, passed: Offset, is_behind: bool, await_visible: Callable[[], object]) -> None:
        """Between two blocks."""
        plan, now = self._current_plan(), time.monotonic()
        if not self.children:
            return
        if any(now - each.at > OLDEST_SECONDS for each in self._taken()):
            self.forget()
        serving = self.serving
        is_due = now - serving.at > RENEW_SECONDS or serving.load() > 0.5 if serving else not is_behind
        if is_due and not self.next and now >= self.take_at and passed.covers(plan.read_until):
            await_visible()
            self._take(plan, now)
        if self.next and passed.covers(self.next.shows):
            self._release(serving)
            self.serving, self.next = self.next, None

    def note(self, mapper: TableMapper, changes: Sequence[Change], size: int) -> None:
        """Of a table that cascades reach."""
        if not (child := self.children.get(name := mapper.table.name)):
            return
        for each in self._taken():
            each.replay.note(name, changes)
            each.size += size
            if each.load() > 1 or mapper.columns != child.columns:
                self.forget()
                return

    def replayed(self, table: TableName, parents: Sequence[Parent]) -> Mapping[TableName, list[Change]] | None:
        """The changes that these parents set off. None if they can't be known."""
        self._current_plan()
        if self.serving:
            with contextlib.suppress(Unknown):
                found = self.serving.replay.cascades(table, parents)
                for name, changes in found.items() if self.next else ():
                    self.next.replay.note(name, changes)  # type: ignore[union-attr]
                return found
        self.forget()
        return None

    def forget(self) -> None:
        """Rows have changed in a way that the replays weren't told of."""
        for each in self._taken():
            self._release(each)
        self.serving = self.next = None

    def close(self) -> None:
        for snapshot in [*self.spare, *(each.snapshot for each in self._taken())]:
            snapshot.close()
        self.spare, self.serving, self.next = [], None, None

    def _taken(self) -> list[Taken]:
        return [each for each in (self.serving, self.next) if each]

    def _current_plan(self) -> Plan:
        if (plan := self.active.plan) is not self.plan:
            self.forget()
            self.plan, self.mappers, self.children = plan, {}, {}
            for name in () if plan.links_output else {key.child for key in plan.graph.keys}:
                with contextlib.suppress(Unfit):
                    mapper = self.mappers[name] = mapper_for(plan, plan.tables[name], self.active.stamp)
                    if not mapper.zoned.steps:
                        self.children[name] = Child(mapper.table, mapper.columns, plan.graph, plan.tables, plan.dialect)
        return plan

    def _take(self, plan: Plan, now: float) -> None:
        snapshot, self.take_at = self.spare.pop() if self.spare else None, now + RETRY_SECONDS
        is_spare = bool(snapshot)  # The server may have closed it for being idle.
        try:
            if not (snapshot := snapshot or plan.source.snapshot()):
                self.children = {}
                return
            replay = Replay(plan.graph, self.children, functools.partial(rows_in, snapshot))
            self.next = Taken(snapshot, replay, snapshot.take(), now)
        except Outage as error:
            if snapshot:
                snapshot.close()
            if not is_spare:
                log.warning("no snapshot, so a cascade costs a comparison", cause=str(error))
                self.take_at = now + FAILED_SECONDS

    def _release(self, taken: Taken | None) -> None:
        if taken:
            try:
                taken.snapshot.release()
                self.spare.append(taken.snapshot)
            except Outage:
                taken.snapshot.close()


def rows_in(snapshot: Snapshot, table: Table, columns: Sequence[str], limit: int, matching: Matching) -> list[Row]:
    try:
        chunk = snapshot.read(table, columns, limit, matching)
    except (Outage, Unfit, *MALFORMED):  # As after DDL that the stream has yet to reach.
        raise Unknown from None
    if chunk.next:
        raise Unknown
    return chunk.rows
