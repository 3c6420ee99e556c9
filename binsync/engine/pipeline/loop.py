"""A leader's loop: read the log, fill a batch, send it, and do a step of any job in between."""

import contextlib
import time
from collections.abc import Callable

import structlog

from binsync.config.lanes import source_of
from binsync.engine.jobs import job_queue
from binsync.engine.jobs.backfill import Reconciler, footprints
from binsync.engine.jobs.fanout import Rebuilder
from binsync.engine.jobs.repairs import Repairer
from binsync.engine.jobs.requests import accept, requests_for
from binsync.engine.jobs.restores import RestoreWatch
from binsync.engine.jobs.snapshot_window import SnapshotWindow
from binsync.engine.monitoring.activity import Activity
from binsync.engine.monitoring.counters import note_shares
from binsync.engine.pipeline.dispatch import Follower
from binsync.engine.pipeline.shared_entries import SharedEntries
from binsync.engine.pipeline.writer import Outbox
from binsync.engine.plan.ownership import rule_states
from binsync.engine.plan.plan import Plan
from binsync.engine.redis import streams
from binsync.engine.redis.housekeeper import Housekeeper
from binsync.engine.runtime.lease import HeldLease
from binsync.engine.safeguards.harms import mass_deletes
from binsync.engine.safeguards.holds import FailureWatch, current_holds
from binsync.errors import Outage
from binsync.mapping.rendering import Stamp
from binsync.model.batch import Batch
from binsync.model.checkpoint import Checkpoint
from binsync.sinks.keystore import evicts_any_key
from binsync.sinks.protocol import Sink
from binsync.source.binlog.client import Binlog
from binsync.source.server.failover_watch import FailoverWatch
from binsync.source.server.gtid import GtidSet
from binsync.source.server.server import Server

IDLE_WAIT = 0.1
QUIET_WAIT, QUIET_AFTER = 0.5, 5  # With nothing sent for so long, waking up is most of what a lane costs.
QUIET_SAVE_SECONDS = 0.1  # A position that moved without writes is saved no more often than this.
CHORE_SECONDS = 1
REPLAN_SECONDS = 10  # A grant leaves no trace that we read, so a paused rule is tried again now and then.
REVIEW_REST = 10  # Times as long as that took, since a transform may fail slowly.
SMALL_BATCH = 20
CURRENT_SECONDS = 1  # A stream that has emptied its socket within this time has no backlog.

log = structlog.get_logger()


class Moved(Outage):
    def __init__(self, server: str) -> None:
        super().__init__("the source has moved on from what this connection delivers")
        self.server = server


class Loop:
    def __init__(
        self, plan: Plan, server: Server, sink: Sink, checkpoint: Checkpoint, held_lease: HeldLease, activity: Activity
    ) -> None:
        self.plan, self.server, self.sink, self.checkpoint, self.held_lease = plan, server, sink, checkpoint, held_lease
        self.outbox = outbox = Outbox(sink, server, checkpoint)
        self.activity, outbox.counters = activity, activity.counters
        stamp = Stamp(plan.config.name, checkpoint.epoch)
        self.follower, self.window = (
            Follower(plan, outbox, stamp, self._schema_changed),
            SnapshotWindow(plan, outbox, stamp),
        )
        self.reconciler, self.repairer = Reconciler(self.window), Repairer(self.window)
        self.rebuilder = Rebuilder(self.window)
        outbox.resolve = self.rebuilder.resolve
        self.housekeeper = Housekeeper(self.window)
        self.shared_entries = SharedEntries(self.window)
        outbox.complete, outbox.vet = self._complete, FailureWatch(self.window).vet
        self.restores = RestoreWatch(plan, checkpoint, self.follower.logged, self._restored, self._would_lose_most)
        # Jobs raise the clock. Until the stream is past all that a former leader may have sent, that could put
        # an older value over a newer.
        self.jobs_start_at = plan.as_of
        self.passed = GtidSet.parse(checkpoint.position.gtids)
        self.inherited = GtidSet() if checkpoint.settled else plan.as_of  # Covers what a former leader may have sent.
        self.is_idle, self.current_until = False, 0.0
        self.chores_at = self.planned_at = self.began_at = time.monotonic()
        self.sink_is_current = self.evicts = False
        self.review_rest: float = REPLAN_SECONDS

    def run(self, is_done: Callable[[Checkpoint, GtidSet], bool]) -> None:
        self.checkpoint.settled = False
        for name, rule in self.checkpoint.rules.items():
            if rule.paused and name in self.plan.paused:
                log.warning("rule still paused", rule=name, cause=str(self.plan.paused[name]))
        self._adopt(self.plan)
        self._open_sink()
        self.evicts = self._may_lose_data()
        self._take_requests()
        self.restores.step(self.passed)
        addresses = source_of(self.plan.config, self.plan.lane).addresses
        with contextlib.ExitStack() as stack:
            self.binlog = stack.enter_context(contextlib.closing(Binlog(self.server, self.checkpoint.position)))
            self.failover_watch = FailoverWatch(addresses, self.server.id, self._progress, self.restores.peek)
            stack.callback(self.failover_watch.stopped.set)
            self.binlog.first_file()
            self.outbox.binlog = self.binlog
            log.info("following", source=str(self.server.session.address), gtids=self.checkpoint.position.gtids)
            self.activity.lead()
            self.began_at = time.monotonic()
            self.housekeeper.step()
            busy, accounted = True, GtidSet() if self.restores.doubtful else self.passed
            while not is_done(self.checkpoint, accounted):
                busy = self._turn(0 if busy else self._patience())
                if not self._may_hide_jobs():
                    accounted = self.passed
            self.checkpoint.settled = self.passed.covers(self.inherited)
            self.outbox.drain()

    def _may_hide_jobs(self) -> bool:
        """Some things become jobs only when their batch is sent, or when the stream has reached them."""
        batch = self.outbox.batch
        return bool(
            batch.signals or batch.dirty or (batch.writes and self.plan.conflicts.shapes) or self.restores.doubtful
        )

    def _complete(self, batch: Batch) -> None:
        if self.plan.conflicts.shapes:
            self.shared_entries.settle(batch)
        self.housekeeper.complete(batch)

    def _patience(self) -> float:
        is_quiet = not self.outbox.unsaved and time.monotonic() - self.outbox.flushed_at > QUIET_AFTER
        return QUIET_WAIT if is_quiet else IDLE_WAIT

    def _progress(self) -> tuple[GtidSet, object, bool]:
        is_current = self.is_idle or time.monotonic() < self.current_until
        return self.passed, self.binlog.place() if self.is_idle else None, is_current

    def _turn(self, timeout: float) -> bool:
        """Whether there is more to do at once."""
        binlog, outbox = self.binlog, self.outbox
        entries = binlog.read(timeout)
        self.activity.turns += 1
        if entries:
            self.follower.apply(entries)
        if ends := binlog.transactions.taken_ends:
            outbox.last_gtid = ends[-1][1]
        passed = binlog.transactions.applied
        outbox.unsaved |= passed is not self.passed or bool(entries)
        self.is_idle, self.passed = not (entries or binlog.has_more), passed
        if not binlog.has_more:
            self.current_until = time.monotonic() + CURRENT_SECONDS
        if not self.sink_is_current:
            self._open_sink()
        if time.monotonic() >= self.chores_at:
            self._chores()
        if self.restores.step(passed):
            outbox.unsaved = True
            self.follower.routes.clear()  # It notes a restored table's first logged row as it makes the route.
        self._send()
        return (
            self.housekeeper.step() | self.rebuilder.step() | self._counted_work()
            or binlog.has_more
            or bool(outbox.batch)
        )

    def _send(self) -> None:
        outbox, has_more = self.outbox, self.binlog.has_more
        waited = time.monotonic() - outbox.flushed_at
        if outbox.is_full():
            outbox.flush()
        elif has_more and waited < self.sink.linger_seconds:
            return
        elif count := len(outbox.batch):
            if not has_more or outbox.has_room():
                outbox.flush(at_once=self.sink.in_flight == 1 and count <= SMALL_BATCH)
        elif outbox.has_room() and outbox.unsaved and waited >= QUIET_SAVE_SECONDS:
            outbox.flush()

    def _counted_work(self) -> bool:
        if not (job := self.checkpoint.reconcile):
            return self._work()
        if job.tables:
            note_shares(job, self.plan.session)
        before, has_more = job.copied, self._work()
        self.activity.counters.copied += job.copied - before
        return has_more

    def _work(self) -> bool:
        checkpoint = self.checkpoint
        if self.outbox.held is not None:
            return self.window.release(self.passed)
        if not (
            checkpoint.due or checkpoint.reconcile or checkpoint.rereads or checkpoint.cascades or checkpoint.retry
        ):
            return False
        if not self.passed.covers(self.jobs_start_at):
            return False
        self.server.await_visible(self.binlog.transactions.touched())
        if self.repairer.step(self.reconciler.footprints) or (
            self.restores.allows_reconcile(self.passed) and self.reconciler.step()
        ):
            self.window.release(self.passed)
            return True
        return False

    def _chores(self) -> None:
        now = time.monotonic()
        self.chores_at = now + CHORE_SECONDS
        if self.held_lease.failure:
            raise self.held_lease.failure
        if self.outbox.gate:
            self.outbox.gate.watch()
        self.outbox.unsaved |= self.binlog.file is not self.checkpoint.file
        if self.failover_watch.ahead:
            raise Moved(self.failover_watch.ahead)
        if self.sink.is_damaged(self.checkpoint):
            raise Outage("an index was deleted or restored")
        self.activity.attend(self.sink.state, now - self.began_at)
        evicted, self.evicts = self.evicts, self._may_lose_data()
        if evicted != self.evicts or (self.plan.paused and now - self.planned_at > self.review_rest):
            self._review_holds()
        self._take_requests()

    def _may_lose_data(self) -> bool:
        mirrors = any(rule.mirrored or rule.paused for rule in self.checkpoint.rules.values())
        return mirrors and evicts_any_key(self.sink)

    def _take_requests(self) -> None:
        """Each is withdrawn only once its jobs are saved. It may confirm what a rule was held back for."""
        if not (requests := requests_for(self.plan, self.sink)):
            return
        for request in requests:
            accept(request, self.checkpoint, self.reconciler.footprints)
        if self.plan.holds:
            self._review_holds()
        self.outbox.drain()
        for request in requests:
            self.sink.state.withdraw(request)

    def _schema_changed(self) -> None:
        touched = self.binlog.transactions.touched()
        if not self.plan.as_of.covers(touched):
            self.server.await_visible(touched)
            self._replan()

    def _restored(self) -> None:
        self._replan()
        self._open_sink()

    def _would_lose_most(self, rules: set[str]) -> bool:
        return bool(mass_deletes(self.plan, self.sink, self.checkpoint, rules.intersection(self.plan.rules)))

    def _replan(self) -> None:
        self._adopt(Plan(self.plan.config, self.plan.lane, self.server, self.checkpoint, self.plan.holds))

    def _review_holds(self) -> None:
        started = time.monotonic()
        plan = Plan(self.plan.config, self.plan.lane, self.server, self.checkpoint)
        holds = current_holds(plan, self.sink, self.checkpoint, self.plan.holds)
        self._adopt(Plan(plan.config, plan.lane, self.server, self.checkpoint, holds) if holds else plan)
        self._open_sink()
        self.review_rest = max(REPLAN_SECONDS, REVIEW_REST * (time.monotonic() - started))

    def _adopt(self, plan: Plan) -> None:
        self.plan, self.planned_at, self.sink_is_current = plan, time.monotonic(), False
        streams.mark_absence(plan, self.checkpoint, self.outbox.batch)
        job_queue.adopt_rules(self.checkpoint, rule_states(plan))
        if self.outbox.gate:
            self.outbox.gate.adopt(plan, self.checkpoint)
        self.follower.use(plan)
        self.window.use(plan)
        self.restores.use(plan)
        self.reconciler.footprints = footprints(plan, self.checkpoint)

    def _open_sink(self) -> None:
        """The rules are saved first: whatever is made for them after that is known to be ours."""
        if not self.outbox.binlog:
            self.outbox.drain()
        self.outbox.await_flying()
        if untrusted := self.sink.open(self.reconciler.footprints, self.checkpoint):
            job_queue.abandon_reconcile(self.checkpoint, self.checkpoint.rules)
            job_queue.require_reconcile(self.checkpoint, untrusted, "its index was deleted or restored")
        self.outbox.drain()
        self.sink_is_current = True
