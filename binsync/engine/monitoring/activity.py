"""What a lane's loop notes as it goes, for the threads that report on it."""

import time
from collections.abc import Callable, Iterable
from typing import Literal

from binsync.engine.monitoring.counters import Counters, Letters
from binsync.engine.pipeline.writer import Outbox
from binsync.model.checkpoint import Checkpoint, Lease
from binsync.sinks.protocol import State

RECOVERY_SECONDS = 1
COUNT_SECONDS = 5

Role = Literal["starting", "standby", "leader"]


class Activity:
    def __init__(self, rules: Iterable[str], on_lead: Callable[[], None] = lambda: None) -> None:
        self.on_lead = on_lead
        self.role: Role = "starting"
        self.is_waiting = False
        self.turns = self.outages = self.writes_at_outage = 0
        self.counters, self.letters = Counters(), Letters(rules)
        self.count_at = 0.0
        self.counted_for: object = None  # Dead letters change only with a save.
        self.lease: Lease | None = None
        self.outbox: Outbox | None = None
        self.remembered: Checkpoint | None = None
        self.decoded: tuple[str, Checkpoint] | None = None

    def begin_waiting(self) -> None:
        """One outage is many attempts."""
        self.outages += not self.is_waiting
        self.is_waiting, self.writes_at_outage = True, self.counters.writes

    def lead(self) -> None:
        self.role = "leader"
        self.on_lead()

    def stand_by(self, is_waiting: bool = False) -> None:
        """Dead letters are the leader's to count."""
        if self.role != "standby":
            self.letters = Letters(self.letters.rules)
        self.role, self.is_waiting = "standby", is_waiting
        self.turns += 1

    def step_down(self) -> Checkpoint | None:
        """Returns the last checkpoint that was saved."""
        self.remembered = self.saved()
        self.role, self.outbox, self.lease = "starting", None, None
        return self.remembered

    def attend(self, state: State, seconds_led: float) -> None:
        """One of the leader's chores."""
        saved = self.outbox and self.outbox.last_saved
        if saved is not self.counted_for and time.monotonic() >= self.count_at:
            self.letters.count(state)
            self.counted_for, self.count_at = saved, time.monotonic() + COUNT_SECONDS
        # A sink that refuses writes still lets an attempt begin, and may take a while to say no.
        is_doubtful = self.outbox and self.outbox.flying and self.counters.writes == self.writes_at_outage
        self.is_waiting &= seconds_led < RECOVERY_SECONDS or bool(is_doubtful)

    def saved(self) -> Checkpoint | None:
        """What the sink has, as far as this process knows. Never the leader's own copy, which it keeps changing."""
        outbox, decoded = self.outbox, self.decoded
        if not (text := outbox and outbox.last_saved):
            return self.remembered
        if not decoded or decoded[0] is not text:
            decoded = self.decoded = text, Checkpoint.decode(text)
        return decoded[1]
