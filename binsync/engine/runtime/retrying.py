"""Which failures a lane waits out, and for how long."""

import random
import threading
import time
from collections.abc import Callable

import structlog
import tenacity

from binsync.engine.monitoring.activity import Activity
from binsync.errors import CorruptLog, Outage
from binsync.source.protocol import ReplicaDown

FIRST_BACKOFF, LONGEST_BACKOFF = 0.05, 3
PATIENCE = 40  # Seconds without progress, after which a lane that has a goal gives up.
CORRUPT_READS = 3  # The network may be to blame, so the same bytes are asked for again.
REPEAT_WARNING = 60


log = structlog.get_logger()


class RetryPolicy:
    def __init__(self, activity: Activity, has_goal: bool) -> None:
        self.activity, self.has_goal = activity, has_goal
        self.backoff = FIRST_BACKOFF
        self.progress: tuple[object, float] = (None, time.monotonic())
        self.corrupt_reads = 0
        self.warned: tuple[str, float] = ("", 0.0)

    def run(self, attempt: Callable[[], None], stop: threading.Event) -> None:
        tenacity.Retrying(
            retry=tenacity.retry_if_exception(self._is_worth_retrying),
            wait=lambda _: random.uniform(0, self.backoff),
            sleep=tenacity.sleep_using_event(stop),
            reraise=True,
        )(attempt)

    def is_last_corrupt_read(self) -> bool:
        return self.corrupt_reads == CORRUPT_READS - 1

    def _is_worth_retrying(self, error: BaseException) -> bool:
        now, checkpoint = time.monotonic(), self.activity.saved()
        reached = checkpoint and (checkpoint.position, checkpoint.reconcile and checkpoint.reconcile.copied)
        self.backoff = min(2 * self.backoff, LONGEST_BACKOFF)
        if reached != self.progress[0]:
            self.progress, self.corrupt_reads, self.backoff = (reached, now), 0, FIRST_BACKOFF
        self.corrupt_reads += isinstance(error, CorruptLog)
        if not isinstance(error, Outage | CorruptLog) or self.corrupt_reads >= CORRUPT_READS:
            return False
        if isinstance(error, Outage) and error.is_misconfigured and checkpoint is None:
            return False
        if self.has_goal and (isinstance(error, ReplicaDown) or now - self.progress[1] > PATIENCE):
            return False
        self.activity.begin_waiting()
        if str(error) != self.warned[0] or now - self.warned[1] > REPEAT_WARNING:
            log.warning("waiting", cause=str(error))
            self.warned = str(error), now
        return True
