"""What a Redis lane does between batches: wildcard scans, second deletes, and coping with a full server."""

import time

import structlog

from binsync.engine.jobs import job_queue
from binsync.engine.jobs.snapshot_window import SnapshotWindow
from binsync.engine.redis import wildcard_scan
from binsync.engine.redis.key_precedence import spare_data
from binsync.engine.redis.set_spellings import SpellingWatch
from binsync.engine.safeguards.holds import Held
from binsync.model.batch import KEYSPACE, Batch
from binsync.sinks.keystore import KeyStore

AGAIN_SECONDS = 0.1
ROOM_SECONDS = 1

log = structlog.get_logger()


class Housekeeper:
    def __init__(self, window: SnapshotWindow) -> None:
        self.window, self.outbox, self.checkpoint = window, window.outbox, window.outbox.checkpoint
        self.store = self.outbox.sink if isinstance(self.outbox.sink, KeyStore) else None
        self.again_at = self.room_at = 0.0
        self.knows_starved = False
        self.spelling: SpellingWatch | None = None

    def complete(self, batch: Batch) -> None:
        """Just before it is sent. The changes behind it must be visible."""
        if self.window.member_resolver.shared and self.window.member_resolver.recount(batch.writes[KEYSPACE]):
            self.checkpoint.read_at = str(self.outbox.server.executed())
        if self.window.member_resolver.member_sources and self.store and not self.checkpoint.starved:
            self._watch_spellings(batch, self.store)
        if batch.stale or batch.signals:
            spare_data(batch, self.checkpoint)
        if batch.signals:
            wildcard_scan.take_patterns(batch, self.checkpoint, time.time())

    def step(self) -> bool:
        """Whether there is more to do at once."""
        if not (store := self.store):
            return False
        if self.checkpoint.starved:
            self._starve(store)
        if time.monotonic() >= self.again_at and not store.delete_again():
            self.again_at = time.monotonic() + AGAIN_SECONDS
        if job := wildcard_scan.current(self.checkpoint, time.time()) if self.checkpoint.purges else None:
            if store.purge(job, self.checkpoint):
                self.checkpoint.purges[:] = [other for other in self.checkpoint.purges if other is not job]
            self.outbox.unsaved = True
        return bool(job) or time.monotonic() >= self.again_at

    def _watch_spellings(self, batch: Batch, store: KeyStore) -> None:
        # A reconcile forgets what Redis has noted, and a new plan has other outputs.
        if not self.spelling or self.spelling.member_resolver is not self.window.member_resolver:
            self.spelling = SpellingWatch(self.window.member_resolver, store)
        if (job := self.checkpoint.reconcile) and job.phase == "prepare":
            self.spelling.noted.clear()
        for rule, hold in self.spelling.split_sets(batch) if self.spelling.member_sources else ():
            raise Held(rule, hold)

    def _starve(self, store: KeyStore) -> None:
        checkpoint = self.checkpoint
        if not self.knows_starved:
            log.error("Redis is full: invalidation goes on, and changed entries are removed until it has room")
            self._stop_copying()
            self.knows_starved = True
        if time.monotonic() < self.room_at:
            return
        self.room_at = time.monotonic() + ROOM_SECONDS
        if store.has_room():
            self.outbox.await_flying()
            self._stop_copying()
            rules = [rule for rule in job_queue.active_rules(checkpoint) if checkpoint.rules[rule].mirrored]
            job_queue.require_reconcile(
                checkpoint, rules, "Redis was full", spares_cache=True, serial=job_queue.OLDEST_SERIAL
            )
            checkpoint.starved = self.knows_starved = False

    def _stop_copying(self) -> None:
        job_queue.abandon_reconcile(self.checkpoint, self.checkpoint.rules)
        self.outbox.held, self.outbox.unsaved = None, True
