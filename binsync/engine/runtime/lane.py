"""A lane's life: wait to lead, resume from the sink's checkpoint, follow; after any outage, all of that again."""

import contextlib
import random
import threading
import time
from collections.abc import Sequence

import structlog
import tenacity

from binsync.config.lanes import lane_rules, source_of
from binsync.config.model import Config
from binsync.engine.jobs import job_queue
from binsync.engine.jobs.requests import addressed, requests_for
from binsync.engine.monitoring.activity import Activity
from binsync.engine.pipeline.loop import Loop, Moved
from binsync.engine.pipeline.replica_gate import open_gate
from binsync.engine.plan.ownership import rule_states
from binsync.engine.plan.plan import Hold, Plan
from binsync.engine.runtime import preflight
from binsync.engine.runtime.catch_up import FULL, Goal, committed, locate, paused_rules
from binsync.engine.runtime.lease import Candidate, HeldLease
from binsync.engine.safeguards import identity
from binsync.engine.safeguards.harms import require_harmless
from binsync.engine.safeguards.holds import Held, current_holds
from binsync.errors import BinsyncError, CorruptLog, Outage, Refused
from binsync.model.checkpoint import Checkpoint, Lease, Position, Request, RuleState
from binsync.model.lane_id import LaneId
from binsync.sinks.keystore import evicts_any_key
from binsync.sinks.protocol import Record, Sink, StateChanged
from binsync.sinks.registry import open_sink
from binsync.source.binlog.client import LogUnavailable
from binsync.source.server import failover
from binsync.source.server.failover import Verdict
from binsync.source.server.gtid import GtidSet
from binsync.source.server.replica import ReplicaDown
from binsync.source.server.server import Server, choose, connect, survey

STANDBY_POLL = 0.2
FIRST_BACKOFF, LONGEST_BACKOFF = 0.05, 3
PATIENCE = 40  # Seconds without progress, after which a lane that has a goal gives up.
CORRUPT_READS = 3  # The network may be to blame, so the same bytes are asked for again.
REPEAT_WARNING = 60
OTHER_RULES_SECONDS = 15  # Longer than a lease, so the leader is known to be alive.
ROLLOUT_SECONDS = 600  # A standby with other rules than its leader is ready for this long.
REASONS = {
    Verdict.UNPROVEN: "the source changed in the middle of a write",
    Verdict.DIVERGED: "the new source lacks transactions that the sink has",
    Verdict.PURGED: "the binlog was purged",
    Verdict.UNRELATED: "resync from another history",
}

log = structlog.get_logger()


class Lane:
    def __init__(
        self, config: Config, lane: LaneId, stop: threading.Event, once: bool, request: Request | None
    ) -> None:
        self.config, self.lane, self.stop = config, lane, stop
        self.addresses = source_of(config, lane).addresses
        self.once, self.request, self.posted = once, request and addressed(request, config, lane), False
        self.is_admitted = False  # Beside a leader.
        self.holds: dict[str, Hold] = {}
        self.goal: Goal | None = None
        self.candidate = Candidate()
        self.activity = Activity(lane_rules(config, lane))
        self.remembered: Checkpoint | None = None  # Proof that the data is ours, should the sink lose the state.
        self.preferred = ""
        self.unservable: tuple[str, Position] | None = None  # A server whose log can't go on from a position.
        self.backoff = FIRST_BACKOFF
        self.progress: tuple[object, float] = (None, time.monotonic())
        self.corrupt_reads = 0
        self.warned: tuple[str, float] = ("", 0.0)

    def run(self) -> None:
        try:
            tenacity.Retrying(
                retry=tenacity.retry_if_exception(self._is_worth_retrying),
                wait=lambda _: random.uniform(0, self.backoff),
                sleep=self._pause,
                reraise=True,
            )(self._attempt)
        except ReplicaDown as error:
            log.warning("left for a later run", cause=str(error))
            self.posted = False  # So the request stays.
        finally:
            if self.request and self.posted:
                with contextlib.suppress(Outage), contextlib.closing(open_sink(self.config, self.lane)) as sink:
                    sink.state.withdraw(self.request)

    def _pause(self, seconds: float) -> None:
        self.stop.wait(seconds)

    def _is_worth_retrying(self, error: BaseException) -> bool:
        now, checkpoint = time.monotonic(), self.remembered
        reached = checkpoint and (checkpoint.position, checkpoint.reconcile and checkpoint.reconcile.copied)
        self.backoff = min(2 * self.backoff, LONGEST_BACKOFF)
        if reached != self.progress[0]:
            self.progress, self.corrupt_reads, self.backoff = (reached, now), 0, FIRST_BACKOFF
        self.corrupt_reads += isinstance(error, CorruptLog)
        if not isinstance(error, Outage | CorruptLog) or self.corrupt_reads >= CORRUPT_READS:
            return False
        if isinstance(error, Outage) and error.is_misconfigured and checkpoint is None:
            return False
        if self.once and (isinstance(error, ReplicaDown) or now - self.progress[1] > PATIENCE):
            return False
        self.activity.begin_waiting()
        if str(error) != self.warned[0] or now - self.warned[1] > REPEAT_WARNING:
            log.warning("waiting", cause=str(error))
            self.warned = str(error), now
        return True

    def _attempt(self) -> None:
        if self.stop.is_set():
            return
        with contextlib.closing(open_sink(self.config, self.lane)) as sink:
            if not self.is_admitted:
                self._admit_beside_leader(sink)
            if self.request and not self.posted:
                sink.state.post(self.request)
                self.posted = True
            if record := self._await_turn(sink):
                self._lead(sink, record)
            if self.once and not self.stop.is_set() and self.remembered:
                sink.publish(self.remembered)
                if count := sink.state.letter_count():
                    log.warning("rows are set aside; `binsync dlq list` shows them", dead_letters=count)
                if paused := paused_rules(self.remembered):
                    raise paused
                if (sink.state.load().checkpoint or self.remembered).starved:
                    raise BinsyncError(f"{sink.name}: {FULL}; raise maxmemory or delete keys, and run again")

    def _admit_beside_leader(self, sink: Sink) -> None:
        """A config that would be refused once it leads mustn't stand by as if it could, nor leave a request."""
        record = sink.state.load()
        if (checkpoint := record.checkpoint) and not self.candidate.may_lead(record):
            with contextlib.suppress(Outage):  # It is asked again before it leads.
                server = connect(self.addresses, checkpoint.server, failover.applied(checkpoint))
                with contextlib.closing(server):
                    plan = Plan(self.config, self.lane, server, checkpoint)
                    require_harmless(plan, sink, record, self.request)
        self.is_admitted = True

    def _await_turn(self, sink: Sink) -> Record | None:
        """None if we were stopped, or if the leader has reached our goal."""
        announced, since = False, time.monotonic()
        own_rules, agreed_at = Goal(self.config, self.lane, GtidSet()), since
        while not self.stop.is_set():
            is_taken = not self.request or self.request not in sink.state.requests()
            record = sink.state.load()
            self.remembered = self.activity.remembered = record.checkpoint or self.remembered
            if self.once and not self.goal:
                self.goal = Goal(self.config, self.lane, committed(self.config, self.lane, record.checkpoint)[0])
            if self.candidate.may_lead(record):
                return record
            checkpoint = record.checkpoint
            if (
                self.goal
                and is_taken
                and checkpoint
                and not (self.goal.unmet(checkpoint) or sink.is_damaged(checkpoint))
            ):
                return None
            is_late = time.monotonic() - since > OTHER_RULES_SECONDS
            if self.goal and is_late and checkpoint and not self.goal.has_rules(checkpoint):
                raise self._other_rules()
            agreed_at = agreed_at if checkpoint and not own_rules.has_rules(checkpoint) else time.monotonic()
            self._stand_by(is_unserved=time.monotonic() - agreed_at > ROLLOUT_SECONDS)
            if not announced and record.lease:
                log.info("standing by", leader=identity.leader(record.lease))
                announced = True
            self.stop.wait(STANDBY_POLL)
        return None

    def _other_rules(self) -> BinsyncError:
        cause = "the running agent has other rules than this config; restart it with this one"
        if self.request and self.request.allow_deletes:
            self.posted = False  # So the request stays, and a rolling update can go on.
            cause += ", and it will apply what you have confirmed"
        return BinsyncError(cause)

    def _stand_by(self, is_unserved: bool) -> None:
        was_waiting = self.activity.is_waiting
        self.activity.stand_by(is_unserved)
        if is_unserved and not was_waiting:
            log.warning("waiting", cause="the leader runs other rules; stop it, or give this config its own `name`")

    def _lead(self, sink: Sink, record: Record) -> None:
        # A first start writes nothing until it is known to be allowed. Later ones claim early, to report an outage.
        held_lease = HeldLease(sink.state, record, self.candidate.lease()) if record.lease else None
        why = ""
        try:
            known = self.remembered
            followed = self.preferred or (known.server if known else "")
            servers = survey(self.addresses)
            with contextlib.closing(choose(servers, followed, failover.applied(known) if known else None)) as server:
                preflight.require_settings(server, sink, is_first=known is None)
                plan = Plan(self.config, self.lane, server, known)
                requests = requests_for(plan, sink)
                verdict = self._judge(server, sink, requests, len(servers) == len(self.addresses))
                preflight.require_fit([plan], {self.lane: known})
                preflight.require_lasting(plan, sink, known)
                require_harmless(plan, sink, Record(known, self._others(record.lease)), self.request)
                checkpoint = self._resume(record, plan, sink, verdict)
                preflight.require_own(plan, sink, known, requests)
                checkpoint.origin = identity.origin(plan)
                if holds := current_holds(plan, sink, checkpoint, self.holds):
                    plan = Plan(self.config, self.lane, server, known, holds)
                self.holds = holds
                held_lease = held_lease or HeldLease(sink.state, record, self.candidate.lease())
                loop = Loop(plan, server, sink, checkpoint, held_lease, self.activity)
                with open_gate(self.config, self.lane, server, self.stop, checkpoint) as loop.outbox.gate:
                    self._follow(loop, server)
        except BinsyncError as error:
            why = str(error)
            if isinstance(error, Refused) and not held_lease and sink.state.load().revision != record.revision:
                raise StateChanged from None  # Another process started first, and we took its data for a stranger's.
            raise
        finally:
            if held_lease:
                held_lease.release(why)

    def _others(self, lease: Lease | None) -> Lease | None:
        """The lease that we took over, if its holder is only waiting out an outage."""
        return lease if lease and lease.released and lease.holder != self.candidate.holder else None

    def _judge(self, server: Server, sink: Sink, requests: Sequence[Request], all_answered: bool) -> Verdict:
        if self.remembered is None:
            return Verdict.CONTINUES
        verdict = preflight.examine(self.remembered, server, sink.atomic)
        if verdict is Verdict.BEHIND:
            raise Outage(f"{server.session.address} is a replica that has yet to catch up with the checkpoint")
        if verdict is Verdict.UNRELATED and not all_answered:
            raise Outage(f"{server.session.address} lacks the sink's history, and the other servers don't answer")
        if verdict is Verdict.UNRELATED and not any(request.action == "resync" for request in requests):
            raise Refused([preflight.unrelated_history(server)])
        return verdict

    def _resume(self, record: Record, plan: Plan, sink: Sink, verdict: Verdict) -> Checkpoint:
        server, now = plan.server, Position(gtids=str(plan.as_of))
        if self.remembered is None:
            checkpoint = Checkpoint(server=server.id, position=now)
            if evicts_any_key(sink):  # So `start: now` can't be trusted to spare only fresh keys.
                job_queue.require_reconcile(checkpoint, plan.rules, "first start")
                for rule, state in rule_states(plan).items():  # A rule that is held back then knows its keys.
                    checkpoint.rules[rule] = RuleState(mirrored=state.mirrored)
            return checkpoint
        checkpoint = self.remembered.model_copy(deep=True)
        if self.unservable == (server.id, checkpoint.position) and checkpoint.position.rewind is not None:
            checkpoint.position.rewind = None  # Only the open XA transactions are gone; their commits will say so.
        elif self.unservable == (server.id, checkpoint.position):
            verdict = Verdict.PURGED
        reason, skips = REASONS.get(verdict, ""), verdict not in (Verdict.CONTINUES, Verdict.UNPROVEN)
        if not record.checkpoint:
            # What we remember may be older than data that outlived the state, and a replay would take that back.
            reason, skips = "the sink lost its state", True
        elif self.corrupt_reads == CORRUPT_READS - 1 and self.request and self.request.action == "resync":
            reason, skips = "resync past a corrupt binlog", True
        if skips:
            checkpoint.position, checkpoint.file, checkpoint.read_at = now, None, ""
        # Part of a transaction is read again on another server, so a stream may have it twice.
        checkpoint.skipped = skips or (server.id != checkpoint.server and bool(checkpoint.position.partial))
        if server.id != checkpoint.server:
            checkpoint.created, checkpoint.altered = {}, {}
            checkpoint.server, checkpoint.file = server.id, None
            checkpoint.position.partial, checkpoint.position.offset = "", 0
        if reason:
            job_queue.abandon_reconcile(checkpoint, checkpoint.rules)
            job_queue.require_reconcile(checkpoint, job_queue.active_rules(checkpoint), reason)
        return checkpoint

    def _follow(self, loop: Loop, server: Server) -> None:
        checkpoint, start = loop.checkpoint, loop.checkpoint.position.model_copy()
        self.preferred, self.unservable = "", None
        if self.goal and not server.last_executed.covers(self.goal.gtids):
            self.goal.forget_lost(locate(self.config, self.lane, checkpoint)[0])
        self.activity.outbox, self.activity.lease = loop.outbox, loop.held_lease.lease
        try:
            loop.run(self._is_done)
        except Outage as error:
            if isinstance(error, Held):
                self.holds[error.rule] = error.hold
            elif isinstance(error, Moved):
                self.preferred = error.server
            elif isinstance(error, LogUnavailable):
                self.unservable = server.id, start
            with contextlib.suppress(Outage):
                loop.outbox.settle(loop.inherited)
            raise
        finally:
            loop.outbox.close()
            self.remembered = self.activity.step_down()

    def _is_done(self, checkpoint: Checkpoint, position: GtidSet) -> bool:
        if checkpoint.starved:  # A lane with a goal does what it can, and then fails.
            checkpoint = checkpoint.model_copy(update={"starved": False})
        return self.stop.is_set() or bool(self.goal and not self.goal.unmet(checkpoint, position))
