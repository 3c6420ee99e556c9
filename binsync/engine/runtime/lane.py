"""A lane's life: wait to lead, resume from the sink's checkpoint, follow; after any outage, all of that again."""

import contextlib
import threading
from collections.abc import Callable

import structlog

from binsync.engine.jobs.requests import addressed, requests_for
from binsync.engine.monitoring.activity import Activity
from binsync.engine.monitoring.health import Pulse
from binsync.engine.pipeline.loop import Loop
from binsync.engine.pipeline.replica_gate import open_gate
from binsync.engine.plan.holds import Held, Hold
from binsync.engine.plan.plan import Plan
from binsync.engine.runtime import preflight, resume
from binsync.engine.runtime.catch_up import FULL, Goal, PauseGoal, WantedRules, control_failure, paused_rules, polls
from binsync.engine.runtime.lease import Candidate, HeldLease
from binsync.engine.runtime.retrying import RetryPolicy
from binsync.engine.runtime.task import Task
from binsync.engine.safeguards import identity
from binsync.engine.safeguards.harms import require_harmless
from binsync.engine.safeguards.holds import with_holds
from binsync.engine.sink import Sink, open_sink
from binsync.errors import BinsyncError, Outage, Refused
from binsync.model.checkpoint import Checkpoint, Lease, Position, Request
from binsync.model.lane_id import LaneId
from binsync.sinks.state_store import Record, StateChanged
from binsync.source.protocol import ChangeSource, LogUnavailable, Moved, Offset, ReplicaDown, Source, Verdict

ROLLOUT_SECONDS = 600  # A standby with other rules than its leader is ready for this long.


log = structlog.get_logger()


class Lane:
    """`activity.saved()` is the last checkpoint that it knows of: proof that the data is ours, should that be lost."""

    def __init__(
        self,
        task: Task,
        lane: LaneId,
        source: Source,
        stop: threading.Event,
        activity: Activity,
        pulse: Callable[[], Pulse] = Pulse,
    ) -> None:
        self.config, self.lane, self.source, self.stop = task.config, lane, source, stop
        self.activity, self.pulse, self.once = activity, pulse, task.once
        self.request, self.posted = task.request and addressed(task.request, task.config, lane), False
        self.pauses = bool(self.request and self.request.control == "pause")
        self.is_admitted = self.pauses  # Beside a leader.
        self.has_led = False
        self.holds: dict[str, Hold] = {}
        self.goal: Goal | None = None
        self.candidate, self.retries = Candidate(), RetryPolicy(activity, task.once)
        self.preferred = ""
        self.unservable: tuple[str, Position] | None = None  # A server whose log can't go on from a position.
        self.why_unservable = Verdict.PURGED

    def run(self) -> None:
        try:
            self.retries.run(self._attempt, self.stop)
        except ReplicaDown as error:
            log.warning("left for a later run", cause=str(error))
            self.posted = False  # So the request stays.
        finally:
            if self.request and self.posted:
                with contextlib.suppress(Outage), contextlib.closing(open_sink(self.config, self.lane)) as sink:
                    sink.state.withdraw(self.request)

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
            if self.once and not self.stop.is_set() and (checkpoint := self.activity.saved()):
                conclude(sink, checkpoint, self.request)
                if self.request and not record:
                    log.info("done by the running agent")

    def _admit_beside_leader(self, sink: Sink) -> None:
        """A config that would be refused once it leads mustn't stand by as if it could, nor leave a request."""
        record = sink.load()
        if (checkpoint := record.checkpoint) and not self.candidate.may_lead(record):
            # It is asked again before it leads.
            with contextlib.suppress(Outage), contextlib.closing(self.source.connect(checkpoint)) as source:
                plan = Plan(self.config, self.lane, source, checkpoint)
                preflight.require_fit([plan], {self.lane: checkpoint})
                require_harmless(plan, sink, record, self.request)
        self.is_admitted = True

    def _await_turn(self, sink: Sink) -> Record | None:
        """None if we were stopped, or if the leader has reached our goal."""
        announced, rules = False, WantedRules(self.config, self.lane)
        for _ in polls(self.stop):
            is_taken = not self.request or self.request not in sink.state.requests()
            record = sink.load()
            if checkpoint := record.checkpoint:
                self.activity.note_saved(checkpoint)
            if self.once and not self.goal:
                self.goal = (PauseGoal if self.pauses else Goal).at(rules, self.source.head(checkpoint))
            if self.candidate.may_lead(record):
                return record
            if self.goal and is_taken and self._has_leader_reached(self.goal, sink, checkpoint):
                return None
            if self.goal and rules.are_overdue(checkpoint):
                raise self._other_rules()
            self._stand_by(is_unserved=rules.seconds_lacking(checkpoint) > ROLLOUT_SECONDS)
            if not announced and record.lease:
                event = "handed to the running agent" if self.request else "standing by"
                log.info(event, leader=identity.leader(record.lease))
                announced = True
        return None

    def _has_leader_reached(self, goal: Goal, sink: Sink, checkpoint: Checkpoint | None) -> bool:
        if goal.unmet_in(sink, checkpoint) or not checkpoint:
            return False
        return not goal.doubt(checkpoint, self.source.head(checkpoint))

    def _other_rules(self) -> BinsyncError:
        cause = "the running agent has other rules than this config; restart it with this one"
        if self.request and self.request.allow_deletes:
            self.posted = False  # So the request stays, and a rolling update can go on.
            cause += ", and it will apply what you have confirmed"
        return BinsyncError(cause)

    def _stand_by(self, is_unserved: bool) -> None:
        self.holds = {}  # The leader finds its own, and may be told to end them.
        was_waiting = self.activity.is_waiting
        self.activity.stand_by(is_unserved)
        if is_unserved and not was_waiting:
            log.warning("waiting", cause="the leader runs other rules; stop it, or give this config its own `name`")

    def _lead(self, sink: Sink, record: Record) -> None:
        # A first start writes nothing until it is known to be allowed. Later ones claim early, to report an outage.
        lease, why, gave_up = self._claim(sink, record) if record.lease else None, "", False
        try:
            with contextlib.closing(self.source.connect(self.activity.saved(), self.preferred)) as source:
                plan, checkpoint = self._admit(source, sink, record)
                lease = lease or self._claim(sink, record)
                with open_gate(plan, self.stop) as gate:
                    self._follow(Loop(plan, sink, checkpoint, gate, lease, self.activity))
        except BinsyncError as error:
            why, gave_up = str(error), not isinstance(error, Outage)
            if isinstance(error, Refused) and not lease and sink.load().revision != record.revision:
                raise StateChanged from None  # Another process started first, and we took its data for a stranger's.
            raise
        finally:
            if lease:
                lease.release(why, gave_up)

    def _claim(self, sink: Sink, record: Record) -> HeldLease:
        return HeldLease(sink.state, record, self.candidate.lease(), self.pulse)

    def _admit(self, source: ChangeSource, sink: Sink, record: Record) -> tuple[Plan, Checkpoint]:
        """Raises unless it is safe to write. Returns what to start with."""
        known = self.activity.saved()
        preflight.require_settings(source, sink, is_first=known is None)
        plan = Plan(self.config, self.lane, source, known)
        requests = requests_for(plan, sink)
        verdict = preflight.require_history(source, sink, known, requests)
        preflight.require_fit([plan], {self.lane: known})
        preflight.require_captured(plan, known)
        preflight.require_lasting(plan, sink, known)
        require_harmless(plan, sink, Record(known, self._others(record.lease)), self.request)
        preflight.require_own(plan, sink, None if record.is_unproven and not self.has_led else known, requests)
        if known:
            checkpoint = self._resume(known, plan, verdict, is_lost=not record.checkpoint)
        else:
            checkpoint = resume.first_checkpoint(plan, sink.may_lose_state())
        checkpoint.origin, checkpoint.sink_identity = identity.origin(plan), sink.identity()
        checkpoint.capture = sink.capture
        for rule, hold in self.holds.items():
            if hold.pause:
                checkpoint.pauses.setdefault(rule, hold.pause)
        plan = with_holds(plan, sink, checkpoint, self.holds)
        self.holds = {rule: hold for rule, hold in plan.holds.items() if not hold.pause}  # The checkpoint has those.
        return plan, checkpoint

    def _others(self, lease: Lease | None) -> Lease | None:
        """The lease that we took over, if its holder is only waiting out an outage."""
        return lease if lease and lease.released and lease.holder != self.candidate.holder else None

    def _resume(self, known: Checkpoint, plan: Plan, verdict: Verdict, is_lost: bool) -> Checkpoint:
        is_unservable = self.unservable == (plan.source.id, known.position)
        broken = resume.BREAKS.get(self.why_unservable if is_unservable and known.position.rewind is None else verdict)
        if is_lost:
            broken = resume.STATE_LOST
        elif self.retries.is_last_corrupt_read() and self.request and self.request.confirms:
            broken = resume.CORRUPT_LOG
        judged = plan.as_of
        if resume.repeats_part(known, plan.source.id):
            log.info("reading a transaction again", gtid=known.position.partial)
            judged = plan.source.now()  # A replica may have got that transaction only after the plan was made.
        checkpoint = resume.resumed(known, plan.source.id, plan.as_of, judged, broken)
        if is_unservable:
            checkpoint.position.rewind = None  # Only the open XA transactions may be gone; their commits will say so.
        return checkpoint

    def _follow(self, loop: Loop) -> None:
        start = loop.checkpoint.position.model_copy()
        self.preferred, self.unservable, self.has_led = "", None, True
        if self.goal and not loop.active.plan.as_of.covers(self.goal.offset):
            self.goal.forget_lost(self.source.head(loop.checkpoint))
        try:
            loop.run(self._is_done)
        except Held as held:
            self.holds[held.rule] = held.hold
            raise
        except Moved as moved:
            self.preferred = moved.server
            raise
        except LogUnavailable as error:
            self.unservable, self.why_unservable = (loop.source.id, start), error.verdict
            raise
        finally:
            self.activity.step_down()

    def _is_done(self, checkpoint: Checkpoint, reached: Offset) -> bool:
        if not (self.goal and self.goal.is_within(reached)):
            return self.stop.is_set()
        if checkpoint.starved:  # A lane with a goal does what it can, and then fails.
            checkpoint = checkpoint.model_copy(update={"starved": False})
        return self.stop.is_set() or not self.goal.unmet(checkpoint, reached)


def conclude(sink: Sink, checkpoint: Checkpoint, request: Request | None) -> None:
    """For a lane that has reached its goal. Raises if the sink is not right all the same."""
    sink.publish(checkpoint)
    if count := sink.state.letter_count():
        log.warning("rows are set aside; `binsync dlq list` shows them", dead_letters=count)
    if failure := control_failure(checkpoint, request) if request and request.control else paused_rules(checkpoint):
        raise failure
    if request and request.control == "pause":
        return
    if (sink.load().checkpoint or checkpoint).starved:
        raise BinsyncError(f"{sink.name}: {FULL}; raise maxmemory or delete keys, and run again")
