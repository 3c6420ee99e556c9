"""While a sink is full, nothing is copied. Once it has room, its data is copied again."""

import time

import structlog

from binsync.engine.jobs.job_queue import OLDEST_SERIAL, JobQueue
from binsync.engine.jobs.snapshot_window import SnapshotWindow
from binsync.engine.pipeline.outbox import Outbox
from binsync.model.job_requests import Repair, Scope
from binsync.model.jobs import CauseKind
from binsync.sinks.capabilities import CachesKeys

ROOM_SECONDS = 1

log = structlog.get_logger()


class FullSink:
    def __init__(self, jobs: JobQueue, store: CachesKeys, outbox: Outbox, window: SnapshotWindow) -> None:
        self.jobs, self.store, self.outbox, self.window = jobs, store, outbox, window
        self.is_known, self.ask_at = False, 0.0

    def step(self) -> bool:
        """False, as it only ever waits."""
        checkpoint, product = self.jobs.checkpoint, self.store.product
        if not checkpoint.starved:
            return False
        if not self.is_known:
            log.error(f"{product} is full: invalidation goes on, and changed entries are removed until it has room")
            self._stop_copying()
            self.is_known = True
        if time.monotonic() < self.ask_at:
            return False
        self.ask_at = time.monotonic() + ROOM_SECONDS
        if self.store.has_room():
            self.outbox.flights.await_all()
            self._stop_copying()
            rules = [rule for rule in self.jobs.active_rules() if checkpoint.rules[rule].mirrored]
            self.jobs.require(Repair(rules, CauseKind.SINK_FULL, f"{product} was full", Scope.DATA, OLDEST_SERIAL))
            checkpoint.starved = self.is_known = False
        return False

    def _stop_copying(self) -> None:
        self.jobs.abandon_reconcile()
        self.window.drop()
        self.outbox.note_change()
