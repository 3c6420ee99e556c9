"""What a copy of a rule would write and delete, found by trying it on a sample. Nothing here writes."""

import math
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from binsync.batch import FAILED, Address, Writes
from binsync.checkpoint import Checkpoint
from binsync.engine.contents import open_contents
from binsync.engine.expectation import Expectation
from binsync.engine.footprints import footprint, naming
from binsync.engine.plan import Plan
from binsync.engine.sampling import quick_sample
from binsync.sinks.protocol import Sink
from binsync.source.reads import estimate_rows

SAMPLE = 2000
TABLES_SAMPLED = 20
GUARDED = 100  # A rule with fewer entries is cheap to copy again, and has too few to tell a fault from a change.
Trial = Callable[[str, Writes], dict[Address, str]]


@dataclass
class Yield:
    """What a rule's rows give."""

    written: float = 0
    failed: float = 0
    is_exact: bool = True
    rejections: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Loss:
    """What a copy does to the entries that the sink holds."""

    held: int
    deleted: int
    is_exact: bool
    is_renamed: bool  # The entries get other names, so each that is deleted may be written again.

    def is_most(self) -> bool:
        return self.held >= GUARDED and 2 * self.deleted > self.held


def rule_yield(expectation: Expectation, rule: str, size: int = SAMPLE, trial: Trial | None = None) -> Yield:
    """`trial` gives the documents that the sink would reject."""
    bindings, total = expectation.bindings([rule]), Yield()
    chosen = random.sample(bindings, min(len(bindings), TABLES_SAMPLED))
    for binding in chosen:
        estimate, wanted = estimate_rows(expectation.plan.session, binding.table.name), math.ceil(size / len(chosen))
        rows, written, failed = 0, set(), 0
        for chunk in quick_sample(expectation, binding, wanted, estimate):
            rows += len(chunk)
            for target, writes in expectation.render(binding, chunk).writes.items():
                rejected = trial(target, writes) if trial else {}
                total.rejections.update(rejected.values())
                failed += len(rejected) + sum(body == FAILED for body in writes.values())
                written |= {(target, at) for at, body in writes.items() if body and at not in rejected}
        is_whole = rows < 4 * wanted and (estimate <= 4 * wanted or 2 * rows < wanted)
        scale = (1 if is_whole else max(estimate / rows, 1)) * len(bindings) / len(chosen)
        total.written, total.failed = total.written + scale * len(written), total.failed + scale * failed
        total.is_exact &= is_whole and len(chosen) == len(bindings)
    return total


def rule_loss(expectation: Expectation, sink: Sink, checkpoint: Checkpoint | None, rule: str) -> Loss:
    plan, stored = expectation.plan, checkpoint.rules if checkpoint else {}
    if is_redone(plan, checkpoint, rule):  # Then the documents of removed and renamed rules go as well.
        contents = open_contents(sink, plan, {name: stored[name] for name in stored.keys() & plan.rules.keys()})
    else:
        contents = open_contents(sink, plan, stored)
    held = contents.count(rule)
    tried = deleted = 0
    for _, target, addresses in contents.entries([rule], SAMPLE) if held else ():
        kept = {claim.address for claims in expectation.claims(target, addresses) for claim in claims if claim.body}
        tried, deleted = tried + len(addresses), deleted + len(addresses) - len(kept)
    former = [stored[rule]] if rule in stored else stored.values()
    is_renamed = all(each.naming != naming(plan, rule) for each in former)
    return Loss(held, round(held * deleted / tried) if tried else 0, held <= SAMPLE, is_renamed)


def is_redone(plan: Plan, checkpoint: Checkpoint | None, rule: str) -> bool:
    """Whether each rule that shares an index with this one is new or edited."""
    indices = footprint(plan, rule).indices.keys()
    others = (plan.bindings.keys() & plan.rules.keys()) - plan.edited(checkpoint)
    return all(indices.isdisjoint(footprint(plan, other).indices) for other in others)
