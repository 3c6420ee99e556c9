"""Templates that overlap those of another deployment on the same server, so that one would delete the other's data."""

import itertools
from collections.abc import Iterator, Mapping

from binsync.engine.plan.ownership import rule_states
from binsync.engine.plan.plan import Plan
from binsync.engine.runtime.lease import is_leading
from binsync.engine.safeguards.identity import templates
from binsync.engine.sink import Sink
from binsync.errors import Problem
from binsync.model.checkpoint import Checkpoint, RuleState
from binsync.model.overlaps import overlapping
from binsync.sinks.capabilities import CachesKeys

USES = ("mirrored", "cached", "kept")
HARMLESS = {("cached", "cached"), ("kept", "kept")}


def overlap_problems(plan: Plan, sink: Sink, known: Checkpoint | None, adopted: set[str]) -> Iterator[Problem]:
    """Finding the others takes a scan, so templates that have run, as `known` says, are not looked at again."""
    if not isinstance(sink.writer, CachesKeys):
        return
    old = {each for rule in (known.rules.values() if known else ()) for each in templates(rule)}
    ours = {name: rule for name, rule in rule_states(plan).items() if {*templates(rule)} - old}
    if not ours:
        return
    for (deployment, lane), record in sink.writer.neighbours().items():
        if (deployment, lane.sink) == (plan.config.name, plan.lane.sink) or not record.checkpoint:
            continue
        is_running = is_leading(record.lease)
        theirs = {name: rule for name, rule in record.checkpoint.rules.items() if rule.definition}
        for rule, other in clashes(ours, theirs).items():
            if is_running or rule not in adopted:
                gone = f"; or, if `{deployment}` is gone for good, run `binsync resync --adopt`" * (not is_running)
                yield Problem(
                    plan.config.where("rules", rule),
                    f"a key of rule `{rule}` can also be one of rule `{other}` of the deployment `{deployment}` (lane "
                    f"`{lane}`), and one would delete the other's data",
                    f"give the template another prefix, or put both rules in one config{gone}",
                )


def clashes(ours: Mapping[str, RuleState], theirs: Mapping[str, RuleState]) -> dict[str, str]:
    """For each of our rules that has any, one of theirs."""
    own, other = uses(ours), uses(theirs)
    pairs = [*overlapping({*own, *other}), *((each, each) for each in own)]
    return {
        rule: their_rule
        for pair in pairs
        for first, second in (pair, pair[::-1])
        for (rule, use), (their_rule, their_use) in itertools.product(own.get(first, ()), other.get(second, ()))
        if (use, their_use) not in HARMLESS
    }


def uses(rules: Mapping[str, RuleState]) -> dict[str, list[tuple[str, str]]]:
    found: dict[str, list[tuple[str, str]]] = {}
    for (name, rule), use in itertools.product(rules.items(), USES):
        for pattern in getattr(rule, use):
            found.setdefault(pattern, []).append((name, use))
    return found
