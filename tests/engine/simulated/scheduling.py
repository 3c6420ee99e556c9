"""The engine's time and writer threads, replaced so that a seed decides all that happens and nothing waits."""

import random
import sys
import time

from binsync.engine.pipeline import flights
from binsync.engine.runtime import lease

TICK = 0.001  # Each look at the clock takes this long, so that a busy loop reaches its deadlines too.
START = 1_700_000_000


class Clock:
    """It stands in for the module `time`, and for a lane's stop event, which is never set."""

    def __init__(self):
        self.now, self.deadline = 0.0, float("inf")

    def wait(self, timeout):
        self.now += timeout
        assert self.now < self.deadline, "the lane never reaches its goal"

    def is_set(self):
        return False

    def monotonic(self):
        self.wait(TICK)
        return self.now

    def time(self):
        return START + self.now

    def time_ns(self):
        return int(self.time() * 1e9)


class Write:
    """A Future that runs when its result is needed, or by chance before that."""

    def __init__(self, pool, call):
        self.pool, self.call = pool, call
        self.value = self.error = None

    def run(self):
        if self in self.pool.pending:
            self.pool.pending.remove(self)
            try:
                self.value = self.call()
            except BaseException as error:
                self.error = error

    def done(self):
        self.pool.run_some()
        return self not in self.pool.pending

    def result(self):
        self.pool.run_some()
        self.run()
        if self.error:
            raise self.error
        return self.value


class Writers:
    """A ThreadPoolExecutor without threads. The writes in flight land in any order."""

    def __init__(self, chance):
        self.chance, self.pending, self.is_running = chance, [], False

    def submit(self, function, *arguments):
        self.pending.append(Write(self, lambda: self._call(function, arguments)))
        return self.pending[-1]

    def run_some(self):
        # A write waits for the earlier ones, so a later one mustn't start on top of it.
        if self.pending and not self.is_running and self.chance.random() < 0.3:
            self.chance.choice(self.pending).run()

    def shutdown(self, cancel_futures):
        while self.pending:
            self.chance.choice(self.pending).run()

    def _call(self, function, arguments):
        was_running, self.is_running = self.is_running, True
        try:
            return function(*arguments)
        finally:
            self.is_running = was_running


def take_over_scheduling(monkeypatch, chance):
    """Returns the engine's new clock."""
    clock = Clock()
    for module in [module for name, module in sys.modules.items() if name.startswith("binsync.engine.")]:
        for real, stand_in in (time, clock), (random, chance):
            if vars(module).get(real.__name__) is real:
                monkeypatch.setattr(module, real.__name__, stand_in)
    monkeypatch.setattr(flights, "ThreadPoolExecutor", lambda *_: Writers(chance))
    monkeypatch.setattr(lease, "RENEW_SECONDS", 3600)  # The one thread that is left has nothing to do.
    return clock
