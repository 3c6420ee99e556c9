"""Why a rule that fits its tables may write no data for now. safeguards/holds.py finds these."""

from typing import NamedTuple

from binsync.errors import Outage, Problem


class Hold(NamedTuple):
    problem: Problem
    is_failing: bool = False  # Nearly all of its rows fail.
    key: str = ""  # Or the key of a set that its rows spell in two ways.
    found_at: float = 0


class Held(Outage):
    def __init__(self, rule: str, hold: Hold) -> None:
        super().__init__(f"rule `{rule}`: {hold.problem.cause}")
        self.rule, self.hold = rule, hold
