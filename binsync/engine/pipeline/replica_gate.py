"""A replica's lane reads the source's log as any lane does, and holds each batch until the replica has applied it."""

import contextlib
import threading
from collections.abc import Iterator

from binsync.config.lanes import replica_of
from binsync.engine.jobs.job_queue import JobQueue
from binsync.engine.plan.ownership import held_by_shards, owned_keys
from binsync.engine.plan.plan import Plan
from binsync.model.checkpoint import Checkpoint
from binsync.model.job_requests import Repair
from binsync.model.jobs import CauseKind
from binsync.source.protocol import Offset, Replica


class Gate:
    def __init__(self, replica: Replica, stop: threading.Event) -> None:
        self.replica, self.stop = replica, stop

    def adopt(self, plan: Plan, checkpoint: Checkpoint) -> None:
        """The keys that the sink's own lane mirrors may fit a template of ours, and are not ours to delete."""
        main = Plan(plan.config, plan.lane.main, plan.source)
        owned = {rule: owned_keys(main, rule) for rule in main.bindings}
        patterns = {
            each for rule, it in owned.items() for each in (*it.mirrored, *it.streams, *held_by_shards(main, rule))
        }
        checkpoint.spared = sorted(patterns.union(checkpoint.spared if main.paused else ()))

    def resume(self, jobs: JobQueue, reached: Offset) -> None:
        """A replica that was restored has served rows older than deletes that are done."""
        if self.replica.has_gone_back(reached):
            rules = [rule for rule in jobs.active_rules() if rule not in jobs.checkpoint.due]
            jobs.require(Repair(rules, CauseKind.REPLICA_BEHIND, "the replica is behind the checkpoint"))

    def admit(self, touched: Offset) -> None:
        self.replica.await_visible(touched, self.stop)


@contextlib.contextmanager
def open_gate(plan: Plan, stop: threading.Event) -> Iterator[Gate | None]:
    """None for a lane that has no replica."""
    if address := replica_of(plan.config, plan.lane):
        with contextlib.closing(plan.source.replica(address)) as replica:
            yield Gate(replica, stop)
    else:
        yield None
