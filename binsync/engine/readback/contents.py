"""The read side of a lane's sink."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from binsync.engine.plan.ownership import owned_by, owned_keys
from binsync.engine.plan.plan import Plan
from binsync.engine.sink import Sink
from binsync.errors import Outage
from binsync.model.checkpoint import RuleState
from binsync.sinks.capabilities import ReadsBack
from binsync.sinks.contents import Contents
from binsync.sinks.protocol import OwnedByRule


def open_contents(
    sink: Sink, plan: Plan, stored: Mapping[str, RuleState], only: OwnedByRule | None = None
) -> Contents | None:
    """Of all that the plan's rules own, or `only` of a part. None if the sink can't be read back."""
    if not isinstance(sink.writer, ReadsBack):
        return None
    rules = plan.bindings.keys() - plan.paused.keys()
    owned = dict(only) if only else {rule: owned_keys(plan, rule) for rule in rules}
    for rule in () if only else rules & stored.keys():  # Keys of an earlier template or table are still the rule's.
        if not plan.paused_tables.get(rule):  # Then they may be that table's.
            owned[rule] = replace(owned[rule], mirrored=[*owned[rule].mirrored, *stored[rule].mirrored])
    spared = [pattern for rule in plan.paused.keys() & stored.keys() for pattern in stored[rule].mirrored]
    spared += (pattern for rule in rules for pattern in paused_keys(plan, rule))
    return sink.writer.contents(owned, [*rules, *stored], spared)


def paused_keys(plan: Plan, rule: str) -> Sequence[str]:
    """Regular expressions for the keys that hold the data of the rule's paused tables."""
    return owned_by(plan, [plan.stand_in(rule, name) for name in plan.paused_tables.get(rule, ())]).mirrored


def require_contents(sink: Sink, plan: Plan, stored: Mapping[str, RuleState]) -> Contents:
    if not (contents := open_contents(sink, plan, stored)):
        raise Outage(f"{sink.name} can't be read back, so there is nothing to compare the rows with")
    return contents
