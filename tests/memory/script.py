"""What happens in the middle of a lane's work: a write to the tables, an outage, a crash."""

from collections import defaultdict
from enum import Enum, auto

from binsync.errors import Outage


class Point(Enum):
    LOG_READ = auto()  # Before the stream reads.
    TABLE_READ = auto()  # After rows were read from a table, and before the lane has them.
    BEFORE_WRITE = auto()
    AFTER_WRITE = auto()  # The data is in the sink, and its checkpoint is not.
    AFTER_SAVE = auto()


class Crash(BaseException):
    """The lane's process is gone. No handler of the engine takes it for an outage."""


def outage():
    raise Outage("a scripted outage")


class Script:
    def __init__(self):
        self.waiting = defaultdict(list)
        self.always = lambda point: None

    def at(self, point, *actions):
        """One action for each of the next times that the point is reached. None lets one pass."""
        self.waiting[point] += actions

    def reach(self, point):
        if self.waiting[point] and (action := self.waiting[point].pop(0)):
            action()
        self.always(point)

    def is_played(self):
        return not any(self.waiting.values())
