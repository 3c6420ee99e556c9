"""`verify --repair`: resync the rules that differ, and compare them again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from binsync.admin import tasks
from binsync.admin.dead_letters import dead_letters
from binsync.admin.status import lane_status
from binsync.admin.verify.report import LaneReport
from binsync.config.model import Config
from binsync.engine.runtime.task import Task
from binsync.model.lane_id import LaneId

Differing = Mapping[LaneId, Sequence[str]]  # Each lane's rules.


@dataclass(frozen=True)
class RepairReport:
    failed: list[str]  # The lanes whose resync didn't get to the end.
    dead_letters: int  # Of the repaired rules; a sample may have passed them by.
    lanes: list[LaneReport]

    def is_clean(self) -> bool:
        return not (self.failed or self.dead_letters) and all(each.is_clean() for each in self.lanes)


def repair(
    config: Config, differing: Differing, run: Callable[[Task], int], compare: Callable[[Differing], list[LaneReport]]
) -> RepairReport:
    """`run` gives a task's exit status."""
    done = {
        lane: rules
        for lane, rules in differing.items()
        if not run(tasks.resync(config, [lane], rules)) or only_others_are_paused(config, lane, rules)
    }
    after = compare(done)
    letters = sum(letter.rule in done[lane] for lane, letter in dead_letters(config, done))
    return RepairReport([lane.name for lane in differing if lane not in done], letters, after)


def only_others_are_paused(config: Config, lane: LaneId, rules: Sequence[str]) -> bool:
    """A lane ends with status 1 for that, too."""
    status = lane_status(config, lane)
    return bool(status.paused) and not status.backfill and status.paused.keys().isdisjoint(rules)
