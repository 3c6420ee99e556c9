"""`wait`: watch the lanes' checkpoints until a running agent has reached a goal."""

import contextlib
import functools
import time
from collections.abc import Callable

from binsync.config.model import Config
from binsync.engine.pipeline.replica_gate import is_down
from binsync.engine.runtime.catch_up import Goal, committed, failing_rules, locate, paused_rules
from binsync.engine.runtime.lease import is_dead
from binsync.errors import BinsyncError, Outage
from binsync.model.lane_id import LaneId
from binsync.sinks.protocol import Sink
from binsync.sinks.registry import open_sink
from binsync.source.server.gtid import GtidSet

FIRST_POLL, LAST_POLL = 0.01, 0.2
ASK_AGAIN_SECONDS = 2
UNATTENDED = "; no agent is running, so start `binsync run`"


class Waiter:
    def __init__(
        self,
        config: Config,
        lane: LaneId,
        connect: Callable[[], Sink],
        gtids: GtidSet | None,
        awaits_failing: bool = True,
    ) -> None:
        self.config, self.lane, self.connect, self.awaits_failing = config, lane, connect, awaits_failing
        self.goal = None if gtids is None else Goal(config, lane, gtids)
        self.asks_source, self.asked_at = gtids is None, time.monotonic()
        self.probes_at, self.is_unattended = 0.0, False

    @functools.cached_property
    def sink(self) -> Sink:
        return self.connect()

    def unmet(self) -> str:
        try:
            reason = self._unmet()
            if reason and time.monotonic() >= self.probes_at:
                self.probes_at = time.monotonic() + ASK_AGAIN_SECONDS
                return "" if is_down(self.config, self.lane) else reason
            return reason
        except Outage as error:
            if error.is_misconfigured:
                raise
            return str(error)

    def _unmet(self) -> str:
        record = self.sink.state.load()
        checkpoint, lease = record.checkpoint, record.lease
        self.is_unattended = bool(lease and not lease.waiting and (lease.released or is_dead(lease)))
        self.goal = self.goal or Goal(self.config, self.lane, committed(self.config, self.lane, checkpoint)[0])
        if self.asks_source and time.monotonic() - self.asked_at > ASK_AGAIN_SECONDS:
            self.goal.forget_lost(locate(self.config, self.lane, checkpoint)[0])
            self.asked_at = time.monotonic()
        if (reason := self.goal.unmet(checkpoint)) or not checkpoint:
            return reason + (f" ({lease.waiting})" if lease and lease.waiting else "")
        if self.asks_source:
            # After a failover or a reset, a checkpoint may hold our GTIDs and others that the source has lost.
            executed, servers = committed(self.config, self.lane, checkpoint)
            if checkpoint.server not in servers or not executed.covers(GtidSet.parse(checkpoint.position.gtids)):
                self.goal.serial = None
                return "its checkpoint is from another server or history"
        if self.sink.is_damaged(checkpoint):
            self.goal.serial = None
            return "an index was deleted or restored"
        if self.awaits_failing and (reason := failing_rules(checkpoint)):
            self.goal.serial = None  # A copy follows.
            return reason
        self.sink.publish(checkpoint)
        if paused := paused_rules(checkpoint):
            raise paused
        return ""


def wait(config: Config, lanes: list[LaneId], gtids: GtidSet | None, timeout: float | None) -> None:
    started, pause = time.monotonic(), FIRST_POLL
    with contextlib.ExitStack() as stack:

        def connect(lane: LaneId) -> Sink:
            return stack.enter_context(contextlib.closing(open_sink(config, lane)))

        waiters = [Waiter(config, lane, functools.partial(connect, lane), gtids) for lane in lanes]
        while unmet := {waiter: reason for waiter in waiters if (reason := waiter.unmet())}:
            if timeout is not None and time.monotonic() - started >= timeout:
                reasons = "".join(
                    f"\n  {each.lane}: {why}{UNATTENDED * each.is_unattended}" for each, why in unmet.items()
                )
                raise BinsyncError(f"still waiting after {timeout:g} s:{reasons}")
            time.sleep(pause)
            waiters, pause = list(unmet), min(pause * 1.3, LAST_POLL)
