"""`wait`: watch the lanes' checkpoints until a running agent has reached a goal."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence

from binsync.admin.status import activity
from binsync.config.lanes import replica_of
from binsync.config.model import Config
from binsync.engine.runtime.catch_up import Goal, WantedRules, failing_rules, paused_rules, polls
from binsync.engine.runtime.lease import is_dead
from binsync.engine.sink import Sink, open_sink
from binsync.errors import BinsyncError, Outage
from binsync.model.lane_id import LaneId
from binsync.sinks.state_store import Record
from binsync.source.protocol import Offset
from binsync.source.registry import open_source

ASK_AGAIN_SECONDS = 2
STOPPED_SECONDS = 15  # An agent tries a stopped lane again within this, and one that is starting has claimed it.
UNATTENDED = "; no agent is running, so start `binsync run`"


class Waiter:
    """Without an `offset`, it waits for all that is committed at its first look."""

    def __init__(
        self,
        config: Config,
        lane: LaneId,
        connect: Callable[[], Sink],
        offset: Offset | None,
        awaits_failing: bool = True,
        instant: int = 0,
    ) -> None:
        self.lane, self.connect, self.awaits_failing = lane, connect, awaits_failing
        self.source, self.replica = open_source(config, lane.shard), replica_of(config, lane)
        self.rules = WantedRules(config, lane)
        self.goal = None if offset is None else Goal(self.rules, offset, instant)
        self.asks_source, self.asked_at, self.probes_at = offset is None, time.monotonic(), 0.0
        self.record = Record()  # At the last look.
        self.first_stopped_at = self.last_stopped_at = -math.inf
        self.paused: BinsyncError | None = None  # Known once the lane has caught up.

    @functools.cached_property
    def sink(self) -> Sink:
        return self.connect()

    def unmet(self) -> str:
        try:
            reason = self._unmet()
            if reason and self.replica and time.monotonic() >= self.probes_at:
                self.probes_at = time.monotonic() + ASK_AGAIN_SECONDS
                return "" if self.source.is_down(self.replica) else reason
            return reason
        except Outage as error:
            if error.is_misconfigured:
                raise
            return str(error)

    def is_unattended(self) -> bool:
        lease = self.record.lease
        return bool(lease and not lease.waiting and (lease.released or is_dead(lease)))

    def why_stopped(self) -> str:
        """The cause and its fix, if the lane has met a fault that a person must mend."""
        lease = self.record.lease
        return lease.waiting if lease and lease.gave_up else ""

    def stays_stopped(self) -> bool:
        """Each new attempt hides the cause for a moment, so the time counts from the first sight of it."""
        if not self.why_stopped():
            return False
        now = time.monotonic()
        if now - self.last_stopped_at > STOPPED_SECONDS:  # It has run since, so this is another fault.
            self.first_stopped_at = now
        self.last_stopped_at = now
        return now - self.first_stopped_at >= STOPPED_SECONDS

    def meets_other_rules(self) -> bool:
        """Whether a running agent has had other rules for so long that waiting is futile."""
        checkpoint, lease = self.record.checkpoint, self.record.lease
        is_running = checkpoint and lease and not lease.gave_up and activity(checkpoint, lease)[0] != "stopped"
        return self.rules.are_overdue(checkpoint if is_running else None)

    def _unmet(self) -> str:
        self.record = self.sink.load()
        checkpoint, lease = self.record.checkpoint, self.record.lease
        goal = self.goal = self.goal or Goal.at(self.rules, self.source.head(checkpoint))
        if self.asks_source and time.monotonic() - self.asked_at > ASK_AGAIN_SECONDS:
            goal.forget_lost(self.source.head(checkpoint))
            self.asked_at = time.monotonic()
        if (reason := goal.unmet_in(self.sink, checkpoint)) or not checkpoint:
            if cause := self.why_stopped():
                return f"it has stopped: {cause}"
            return reason + (f" ({lease.waiting})" if lease and lease.waiting else "")
        if self.asks_source and (reason := goal.doubt(checkpoint, self.source.head(checkpoint))):
            return reason
        if self.awaits_failing and (reason := failing_rules(checkpoint)):
            return goal.reset(reason)  # A copy follows.
        self.sink.publish(checkpoint)
        self.paused = paused_rules(checkpoint)
        return ""


def outstanding(waiters: Sequence[Waiter]) -> Iterator[dict[Waiter, str]]:
    """After each look, the lanes that have yet to catch up and why. It ends once all have.

    Only then does it raise for a paused rule, so that the other rules are current in every lane.
    """
    unmet = dict.fromkeys(waiters, "")
    for _ in polls():
        if not (unmet := {waiter: reason for waiter in unmet if (reason := waiter.unmet())}):
            break
        yield unmet
    if paused := pauses(waiters):
        raise BinsyncError("\n".join(paused))


def pauses(waiters: Sequence[Waiter]) -> list[str]:
    return list(dict.fromkeys(str(waiter.paused) for waiter in waiters if waiter.paused))


def wait(config: Config, lanes: list[LaneId], offset: Offset | None, timeout: float | None) -> None:
    started = time.monotonic()
    with contextlib.ExitStack() as stack:

        def connect(lane: LaneId) -> Sink:
            return stack.enter_context(contextlib.closing(open_sink(config, lane)))

        waiters = [Waiter(config, lane, functools.partial(connect, lane), offset) for lane in lanes]
        for unmet in outstanding(waiters):
            if timeout is None and (stopped := list(filter(Waiter.stays_stopped, unmet))):
                raise BinsyncError("\n".join(f"{each.lane} has stopped: {each.why_stopped()}" for each in stopped))
            if timeout is None and any(map(Waiter.meets_other_rules, unmet)):
                raise BinsyncError("the running agent has other rules or transforms than this config; restart it")
            if timeout is not None and time.monotonic() - started >= timeout:
                reasons = (f"\n  {each.lane}: {why}{UNATTENDED * each.is_unattended()}" for each, why in unmet.items())
                raise BinsyncError(
                    "\n".join([f"still waiting after {timeout:g} s:{''.join(reasons)}", *pauses(waiters)])
                )
