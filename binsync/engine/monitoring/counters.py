"""What a lane has done, counted by the batch, and how far each rule's backfill has got."""

import itertools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from binsync.model.checkpoint import Checkpoint
from binsync.model.jobs import RepairRecord
from binsync.sinks.state_store import State

LETTERS_READ = 1000  # With more, only their total is known.

Phase = Literal["due", "prepare", "queued", "copy", "sweep"]


@dataclass(frozen=True)
class RepairTotals:
    counts: dict[tuple[str, str], int] = field(default_factory=dict)  # By cause and rung.
    rows: int = 0
    deleted: int = 0

    def wipes(self) -> int:
        return sum(count for (_, rung), count in self.counts.items() if rung == "wipe")


class Counters:
    """Since the process began. The loop's thread counts, and the monitor's reads."""

    def __init__(self) -> None:
        self.changes: dict[tuple[str, ...], list[int]] = {}  # One count for all the rules that use a table.
        self.writes = self.copied = 0
        self.repairs = RepairTotals()

    def note_repair(self, repair: RepairRecord) -> None:
        totals, labels = self.repairs, (repair.kind.value, repair.rung)
        counts = totals.counts | {labels: totals.counts.get(labels, 0) + 1}
        self.repairs = RepairTotals(counts, totals.rows + repair.rows, totals.deleted + repair.deleted)

    def cell(self, rules: Iterable[str]) -> list[int]:
        """Whose one item counts the changed rows of a table that these rules use."""
        return self.changes.setdefault(tuple(dict.fromkeys(rules)), [0])

    def rows(self) -> Counter[str]:
        found: Counter[str] = Counter()
        for rules, (count,) in self.changes.copy().items():
            found.update(dict.fromkeys(rules, count))
        return found


class Letters:
    """Counts dead letters by rule, reading them only when their number has changed."""

    def __init__(self, rules: Iterable[str]) -> None:
        self.rules = list(rules)
        self.total: int | None = None
        self.by_rule: dict[str, int] = {}

    def count(self, state: State) -> None:
        total = state.letter_count()
        if total != self.total:
            if len(self.rules) == 1 or not total:
                self.by_rule = dict.fromkeys(self.rules, total)
            elif total <= LETTERS_READ:
                found = Counter(letter.rule for letter in state.letters())
                self.by_rule = {rule: found[rule] for rule in self.rules}
            else:
                self.by_rule = {}
        self.total = total


@dataclass(frozen=True)
class Share:
    """A rule's part in a reconcile."""

    cause: str
    phase: Phase
    rows: int = 0
    estimate: int = 0
    rows_ahead: int = 0  # Still to copy before this rule is done, those of earlier rules too.


def shares(checkpoint: Checkpoint) -> dict[str, Share]:
    found = {rule: Share(cause.reason, "due") for rule, cause in checkpoint.due.items()}
    if job := checkpoint.reconcile:
        bounds = itertools.pairwise([*job.starts.values(), job.copied])
        copied = {rule: end - start for rule, (start, end) in zip(job.starts, bounds, strict=True)}
        left, ahead = [rule for rule, *_ in job.tables], 0
        for rule, cause in job.causes.items():
            rows = copied.get(rule, 0)
            estimate = max(job.estimates.get(rule, 0), rows) if rule in left else rows
            ahead += estimate - rows
            phase: Phase = "sweep" if rule not in left else "copy" if rule == left[0] else "queued"
            found[rule] = Share(cause.reason, "prepare" if job.phase == "prepare" else phase, rows, estimate, ahead)
    return {rule: share for rule, share in found.items() if not checkpoint.rules[rule].paused}
