"""A replica's lane reads the source's log as any lane does, and holds each batch until the replica has applied it."""

import contextlib
import threading
import time
from collections.abc import Iterator

from binsync.config.lanes import replica_of, source_path
from binsync.config.model import Config
from binsync.engine.jobs import job_queue
from binsync.engine.plan.ownership import footprint, held_by_shards
from binsync.engine.plan.plan import Plan
from binsync.errors import Outage, Problem
from binsync.model.checkpoint import Checkpoint
from binsync.model.lane_id import LaneId
from binsync.net.addresses import MysqlAddress
from binsync.source.server.gtid import GtidSet
from binsync.source.server.replica import Replica, ReplicaDown
from binsync.source.server.server import SILENCE_SECONDS, Server

SUSPECT_SECONDS, SUSPECT_TIMEOUT = 60, 0.25

suspect_until: dict[MysqlAddress, float] = {}


class Gate:
    def __init__(self, replica: Replica, source: Server, stop: threading.Event) -> None:
        self.replica, self.source, self.stop = replica, source, stop
        self.is_promoted = replica.is_server(source)  # Then the lane's wait on its source covers it.

    def adopt(self, plan: Plan, checkpoint: Checkpoint) -> None:
        """The keys that the sink's own lane mirrors may fit a template of ours, and are not ours to delete."""
        main = Plan(plan.config, plan.lane.main, self.source)
        patterns = {pattern for rule in main.bindings for pattern in footprint(main, rule).mirrored}
        patterns |= {pattern for rule in main.bindings for pattern in footprint(main, rule).streams}
        patterns |= {pattern for rule in main.bindings for pattern in held_by_shards(main, rule)}
        checkpoint.spared = sorted(patterns.union(checkpoint.spared if main.paused else ()))

    def resume(self, checkpoint: Checkpoint) -> None:
        """A replica that was restored has served rows older than deletes that are done."""
        is_behind = not self.is_promoted and self.replica.lacks(GtidSet.parse(checkpoint.position.gtids))
        if is_behind and not self.replica.is_level_with(self.source):
            rules = [rule for rule in job_queue.active_rules(checkpoint) if rule not in checkpoint.due]
            job_queue.require_reconcile(checkpoint, rules, "the replica is behind the checkpoint")

    def watch(self) -> None:
        """So that an idle lane notices a restart too."""
        if self.replica.applied().missing(self.replica.visible) and not self.replica.is_level_with(self.source):
            raise Outage(f"the replica, {self.replica.session.address}, was reset")

    def admit(self, gtids: GtidSet) -> None:
        if not self.is_promoted:
            self.replica.await_visible(gtids, self.source, self.stop)


@contextlib.contextmanager
def open_gate(
    config: Config, lane: LaneId, source: Server, stop: threading.Event, checkpoint: Checkpoint
) -> Iterator[Gate | None]:
    """None for a lane that has no replica."""
    if address := replica_of(config, lane):
        with contextlib.closing(Replica(address)) as replica:
            gate = Gate(replica, source, stop)
            gate.resume(checkpoint)
            yield gate
    else:
        yield None


def is_down(config: Config, lane: LaneId) -> bool:
    """A replica that was silent of late gets only a moment to answer, or every request of an application would wait."""
    if not (address := replica_of(config, lane)):
        return False
    now = time.monotonic()
    is_suspect = now < suspect_until.get(address, 0)
    try:
        Replica(address, SUSPECT_TIMEOUT if is_suspect else SILENCE_SECONDS).close()
    except ReplicaDown:
        if not is_suspect:
            suspect_until[address] = now + SUSPECT_SECONDS
        return True
    suspect_until.pop(address, None)
    return False


def examine_replicas(
    config: Config, shard: str, source: Server | None, problems: list[Problem], warnings: list[Problem]
) -> None:
    """For `check`. A replica that is down stops nothing, so it is only a warning."""
    for number, address in enumerate(config.source.history(shard).replica_addresses):
        where = config.where(*source_path(shard), "replicas", number)
        try:
            with contextlib.closing(Replica(address)) as replica:
                is_other = source and not replica.is_server(source) and source.last_executed.spans
                if source and is_other and not replica.visible.is_related(source.last_executed):
                    cause = f"{address} has none of the source's transactions"
                    problems.append(Problem(where, cause, "list only servers that replicate from the source, by GTID"))
        except ReplicaDown as error:
            warnings.append(Problem(where, str(error), "correct the URL, or start the server"))
        except Outage as error:
            problems.append(Problem(where, str(error), "correct the user and the password"))
