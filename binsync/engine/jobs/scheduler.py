"""Which job gets a step, between two reads of the stream."""

from binsync.engine.jobs.backfill import Reconciler
from binsync.engine.jobs.cascades import CascadeSearch
from binsync.engine.jobs.comparisons import Comparer
from binsync.engine.jobs.dead_letters import DeadLetterRetry
from binsync.engine.jobs.fanout import Rebuilder
from binsync.engine.jobs.full_sink import FullSink
from binsync.engine.jobs.job_queue import JobQueue
from binsync.engine.jobs.key_sweeps import KeySweeper
from binsync.engine.jobs.rereads import Rereader
from binsync.engine.jobs.restores import RestoreWatch
from binsync.engine.jobs.snapshot_window import SnapshotWindow
from binsync.engine.jobs.wildcard_scan import WildcardScan
from binsync.engine.monitoring.counters import Counters
from binsync.engine.pipeline.outbox import Outbox
from binsync.engine.plan.active_plan import ActivePlan
from binsync.sinks.capabilities import CachesKeys
from binsync.source.protocol import Offset


class Scheduler:
    def __init__(
        self,
        active: ActivePlan,
        jobs: JobQueue,
        outbox: Outbox,
        window: SnapshotWindow,
        restores: RestoreWatch,
        counters: Counters,
    ) -> None:
        self.active = active
        self.checkpoint, self.outbox, self.window, self.restores = jobs.checkpoint, outbox, window, restores
        self.rebuilder = Rebuilder(active, jobs)
        self.rereader = Rereader(active, jobs, outbox, window)
        self.cascades = CascadeSearch(active, jobs, outbox, window)
        self.retry = DeadLetterRetry(active, jobs, outbox)
        self.reconciler = Reconciler(active, jobs, outbox, window, counters)
        self.comparer = Comparer(active, jobs, outbox, window, restores.is_loading)
        self.key_sweeper = KeySweeper(active, jobs, outbox)
        self.cache_jobs: list[FullSink | WildcardScan] = []
        if isinstance(writer := outbox.sink.writer, CachesKeys):
            self.cache_jobs += FullSink(jobs, writer, outbox, window), WildcardScan(jobs, writer, outbox)

    def step(self, passed: Offset) -> bool:
        """Whether there is more to do at once."""
        has_sweep = bool(self.checkpoint.key_sweeps) and self.key_sweeper.step(passed)
        return has_sweep | self.step_cache_jobs() | self._step_fanout() | self._step_held_read(passed)

    def step_cache_jobs(self) -> bool:
        has_more = False
        for job in self.cache_jobs:
            has_more |= job.step()
        return has_more

    def _step_fanout(self) -> bool:
        if not self.checkpoint.fanouts:
            return False
        self.outbox.await_visible()  # Or the read could bring back a row whose delete is in the batch.
        self.rebuilder.step(self.checkpoint.fanouts[0], self.outbox.batch)
        self.outbox.flush()
        return True

    def _step_held_read(self, passed: Offset) -> bool:
        """Of the jobs whose rows go through the snapshot window."""
        checkpoint = self.checkpoint
        if self.window.held:
            return self._release(passed)
        is_wanted = checkpoint.due or checkpoint.reconcile or checkpoint.rereads or checkpoint.cascades
        # Jobs raise the clock. Until the stream is past all that a former leader may have sent, that could put an
        # older value over a newer. And rows that were logged before DDL lack the columns that the plan has seen.
        if not (is_wanted or checkpoint.retry or checkpoint.comparisons) or not passed.covers(
            self.active.plan.read_until
        ):
            return False
        self.outbox.await_visible()
        if checkpoint.rereads:
            self.rereader.step(checkpoint.rereads[0])
        elif checkpoint.cascades:
            self.cascades.step(checkpoint.cascades[0])
        elif checkpoint.retry:
            self.retry.step(checkpoint.retry)
        elif not self._step_repair(passed):
            return False
        self.outbox.note_change()
        self._release(passed)
        return True

    def _step_repair(self, passed: Offset) -> bool:
        if not self.restores.doubtful and self.comparer.step():
            return True
        return self.restores.allows_reconcile(passed) and self.reconciler.step()

    def _release(self, passed: Offset) -> bool:
        if is_released := self.window.release(passed, self.outbox.batch):
            self.outbox.flush()
        return is_released
