"""What a copy of a rule would write and delete, found by trying it on a sample. Nothing here writes.

Each output is counted by itself, since one can lose all its entries while the rule's others keep theirs.
"""

import math
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from binsync.engine.plan.ownership import naming, owned_by, owned_keys
from binsync.engine.plan.plan import Plan
from binsync.engine.readback.contents import open_contents
from binsync.engine.readback.expectation import Expectation
from binsync.engine.readback.sampling import quick_sample
from binsync.engine.sink import Sink
from binsync.mapping.binding import Binding
from binsync.model.batch import FAILED, Address, Writes
from binsync.model.checkpoint import Checkpoint
from binsync.sinks.protocol import OwnedKeys

SAMPLE = 2000
SECONDS = 5  # Then a sample is cut short, as a transform may be slow.
TABLES_SAMPLED = 20
FIRST_SLICE, LARGEST_SLICE = 4, 500
GUARDED = 100  # An output with fewer entries is cheap to copy again, and has too few to tell a fault from a change.
Trial = Callable[[str, Writes], dict[Address, str]]
Item = TypeVar("Item")


@dataclass
class Yield:
    """What a rule's rows give in one output."""

    written: float = 0
    failed: float = 0
    tried: int = 0  # The entries that these were scaled from.
    is_exact: bool = True
    is_cut_short: bool = False
    rejections: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Loss:
    """What a copy does to the entries that the sink holds of one output."""

    output: int | None  # None for templates that the rule no longer has.
    held: int
    deleted: int
    failed: int  # Among the deleted.
    is_exact: bool

    def is_most(self) -> bool:
        return self.held >= GUARDED and 2 * self.deleted > self.held


class Slices(Generic[Item]):
    """Items in random order and ever larger slices, until the time is up."""

    def __init__(self, pages: Iterable[Sequence[Item]], seconds: float) -> None:
        self.pages, self.deadline = pages, time.monotonic() + seconds
        self.count, self.is_cut_short = 0, False

    def __iter__(self) -> Iterator[list[Item]]:
        for page in self.pages:
            rest = random.sample(page, len(page))
            while rest:
                if self.count >= FIRST_SLICE and time.monotonic() > self.deadline:
                    self.is_cut_short = True
                    return
                size = min(max(self.count // 2, FIRST_SLICE), LARGEST_SLICE)
                taken, rest = rest[:size], rest[size:]
                self.count += len(taken)
                yield taken


def rule_yields(
    expectation: Expectation, rule: str, size: int = SAMPLE, seconds: float = SECONDS, trial: Trial | None = None
) -> list[Yield]:
    """`trial` gives the documents that the sink would reject."""
    bindings = expectation.bindings([rule])
    totals = [Yield() for _ in (bindings[0].documents if bindings else ())]
    chosen, deadline = random.sample(bindings, min(len(bindings), TABLES_SAMPLED)), time.monotonic() + seconds
    done = 0
    for binding in chosen:
        done += 1
        estimate, wanted = expectation.plan.source.tables.estimate(binding.table.name), math.ceil(size / len(chosen))
        sample = Slices(quick_sample(expectation, binding, wanted, estimate), deadline - time.monotonic())
        good, bad = [set[Address]() for _ in totals], [set[Address]() for _ in totals]
        for rows in sample:
            for place, (target, writes) in enumerate(expectation.projection(binding).by_output(rows)):
                rejected = trial(target, writes) if trial else {}
                totals[place].rejections.update(rejected.values())
                bad[place].update(rejected, (at for at, body in writes.items() if body == FAILED))
                good[place].update(at for at, body in writes.items() if body and at not in rejected)
        count = sample.count
        is_whole = not sample.is_cut_short and count < 4 * wanted and (estimate <= 4 * wanted or 2 * count < wanted)
        scale = 1 if is_whole else max(estimate / count, 1)
        for total, written, failed in zip(totals, good, bad, strict=True):
            total.written, total.failed = total.written + scale * len(written), total.failed + scale * len(failed)
            total.tried += len(written) + len(failed)
            total.is_exact, total.is_cut_short = total.is_exact and is_whole, sample.is_cut_short
        if sample.is_cut_short:
            break
    for total in totals if done < len(bindings) else ():
        total.written, total.failed = total.written * len(bindings) / done, total.failed * len(bindings) / done
        total.is_exact = False
    return totals


def rule_losses(
    expectation: Expectation, sink: Sink, checkpoint: Checkpoint | None, rule: str, seconds: float = SECONDS
) -> list[Loss]:
    plan, stored = expectation.plan, checkpoint.rules if checkpoint else {}
    if is_redone(plan, checkpoint, rule):  # Then the documents of removed and renamed rules go as well.
        stored = {name: stored[name] for name in stored.keys() & plan.rules.keys()}
    losses = []
    for output, part in parts(plan, rule, stored[rule].mirrored if rule in stored else []).items():
        contents = open_contents(sink, plan, stored, {rule: part})
        if not (contents and (held := contents.count(rule))):
            continue
        pages = ([(target, at) for at in addresses] for _, target, addresses in contents.entries([rule], SAMPLE))
        sample, kept, failed = Slices(pages, seconds), 0, 0
        for entries in sample:
            claims = [each for found in expectation.claims(entries[0][0], {at for _, at in entries}) for each in found]
            good = {claim.address for claim in claims if claim.body}
            good.update(at for target, at in entries if expectation.may_be_paused(target, at))
            kept, failed = kept + len(good), failed + len({claim.address for claim in claims} - good)
        if tried := sample.count:
            deleted, failed = (round(held * count / tried) for count in (tried - kept, failed))
            losses.append(Loss(output, held, deleted, failed, held <= SAMPLE and not sample.is_cut_short))
    return losses


def parts(plan: Plan, rule: str, once_mirrored: Sequence[str]) -> dict[int | None, OwnedKeys]:
    bindings = [each for each in plan.bindings[rule] if each.documents] or plan.bindings[rule]
    found: dict[int | None, OwnedKeys] = {
        place: owned_by(plan, [replace(each, documents=[each.documents[place]]) for each in bindings])
        for place in range(len(bindings[0].documents))
    }
    former = {*once_mirrored}.difference(owned_keys(plan, rule).mirrored)
    if former and not plan.paused_tables.get(rule):
        found[None] = OwnedKeys(mirrored=sorted(former))
    return found


def is_renamed(plan: Plan, checkpoint: Checkpoint, rule: str) -> bool:
    """Whether the rule gives its entries other names than before, so that each that is deleted may be written again."""
    former = [checkpoint.rules[rule]] if rule in checkpoint.rules else checkpoint.rules.values()
    return all(each.naming != naming(plan, rule) for each in former)


def is_redone(plan: Plan, checkpoint: Checkpoint | None, rule: str) -> bool:
    """Whether each rule that shares an index with this one is new or edited."""
    if not (indices := owned_keys(plan, rule).targets.keys()):
        return False
    others = (plan.bindings.keys() & plan.rules.keys()) - plan.edited(checkpoint)
    return all(indices.isdisjoint(owned_keys(plan, other).targets) for other in others)


def place_of(binding: Binding, output: int) -> str:
    return f"the {binding.documents[output].config.label}"
