"""The plan that a leader runs, which DDL and holds replace."""

from dataclasses import replace

from binsync.engine.plan.ownership import owned_keys, sweepable
from binsync.engine.plan.plan import Plan
from binsync.engine.readback.expectation import Expectation
from binsync.mapping.rendering import Stamp
from binsync.model.checkpoint import Checkpoint
from binsync.sinks.protocol import OwnedByRule


class ActivePlan:
    """The loop replaces the plan. Its jobs and its pipeline look here for the present one at each step."""

    def __init__(self, plan: Plan, checkpoint: Checkpoint) -> None:
        self.checkpoint, self.source = checkpoint, plan.source
        self.stamp = Stamp(plan.config.name, checkpoint.epoch)
        self.owned: OwnedByRule = {}
        self.use(plan)

    def use(self, plan: Plan) -> None:
        self.plan, self.expectation = plan, Expectation(plan, self.stamp)
        self.reader, self.members = self.expectation.reader, self.expectation.members

    def note_rules(self) -> None:
        """After the checkpoint's rules have changed. A paused rule keeps its data, so none of that is swept."""
        stored = {rule: self.checkpoint.rules[rule] for rule in self.plan.bindings}
        self.owned = {
            rule: replace(owned_keys(self.plan, rule), mirrored=sweepable(self.plan, rule, it), cached=it.cached)
            for rule, it in stored.items()
        }

    def note_read(self) -> None:
        """Something was read ahead of the stream, and is written without being held."""
        self.checkpoint.read_at = self.source.now().encode()
