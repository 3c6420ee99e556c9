"""A Cluster as a sink. A script without a shebang may name any slot of its server, one in each command."""

import contextlib
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from binsync.config.sections import Output
from binsync.model.batch import Batch
from binsync.model.checkpoint import Checkpoint
from binsync.model.jobs import KeySweep, Purge, Reconcile
from binsync.sinks.capabilities import Step
from binsync.sinks.protocol import Commit, Opened, OwnedByRule, Written, full
from binsync.sinks.redis.client import Client, Redirected
from binsync.sinks.redis.cluster.routing import RoutedClient
from binsync.sinks.redis.cluster.state import ClusterState
from binsync.sinks.redis.cluster.topology import REDIRECT_PAUSE, Topology
from binsync.sinks.redis.operations import Operations
from binsync.sinks.redis.primary import Primary, Unfinished
from binsync.sinks.redis.sink import Redis
from binsync.sinks.redis.state import RedisState
from binsync.sinks.redis.sweeping import Sweeper
from binsync.sinks.redis.trials import Trials
from binsync.sinks.redis.walk import Walk

MOST_WRITERS = 16


Part = tuple[Primary, Operations]


class ClusterWalk(Walk[Primary]):
    """A key can move from a primary that is still to be scanned to one that is done, so then the walk starts again."""

    def __init__(self, state: ClusterState) -> None:
        self.state = state
        super().__init__(state.primaries)

    def _identify(self) -> str:
        return self.state.look().scan_identity()


class RedisCluster(Redis):
    atomic = False  # One primary may take its part of a batch while another doesn't.

    def __init__(self, url: str, deployment: str, lane: str, outputs: Sequence[Output] = ()) -> None:
        super().__init__(url, deployment, lane, outputs)
        self.topology = Topology(url)
        self.client, self.name = RoutedClient(self.topology), self.topology.name
        self.copies = ClusterState(self.topology, deployment, lane)
        self.state, self.primaries = self.copies, self.copies.primaries
        self.writers = ThreadPoolExecutor(MOST_WRITERS, "primary")
        self.is_open = False
        with contextlib.ExitStack() as failure:
            failure.callback(self.close)
            self.copies.load()
            failure.pop_all()

    def damage(self, checkpoint: Checkpoint) -> str:
        if self.is_open:  # A leader asks each second, and so notices a change while it is idle too.
            self.copies.look()
        return ""

    def open(self, owned: OwnedByRule, checkpoint: Checkpoint) -> Opened:
        self.sweeper, self.is_open = Sweeper(ClusterWalk(self.copies), self.spellings), True
        return Opened()

    def trials(self) -> Trials:
        return Trials(self.prefix, self.topology.layout)

    def states(self) -> Iterable[RedisState]:
        return self.copies.members.values()

    def owner(self, key: str) -> Client:
        return self.topology.layout.client_for(key)

    def parts(self, operations: Operations) -> list[Part]:
        shares = operations.split(self.topology.layout.client_for)
        return [(each, shares[each.client]) for each in self.primaries if each.client in shares]

    def stage(self, batch: Batch, clock: int) -> Operations:
        """Each primary's part is cut only once it is known."""
        return Operations.of(batch, clock)

    def send(self, operations: Operations, commit: Commit) -> Written:
        outcomes: list[Written] = []
        self.copies.next_checkpoint()
        if missed := self._apply_all(self._with_idle(self.parts(operations)), commit, outcomes):
            # No primary may record this batch again until all of it has arrived.
            self.copies.set_notes("")
            self._redirect(missed, commit, outcomes)
            checkpoint = full(commit.checkpoint) if any(each.is_full for each in outcomes) else commit.checkpoint
            self.copies.next_checkpoint()
            for primary, nothing in self._with_idle([]):
                primary.apply(nothing, checkpoint)
        return Written([letter for each in outcomes for letter in each.letters], any(each.is_full for each in outcomes))

    def _with_idle(self, parts: list[Part]) -> list[Part]:
        busy = [primary.state for primary, _ in parts]
        idle = (member for member in self.copies.members.values() if member not in busy)
        return [*parts, *((Primary(member.client, member, width=1), Operations()) for member in idle)]

    def _apply_all(self, parts: Sequence[Part], commit: Commit, outcomes: list[Written]) -> list[Operations]:
        """Returns what met a moving slot, or came after that. Some of it may be applied."""
        writes = [self.writers.submit(self.apply, *part, commit) for part in parts]
        wait(writes)
        missed: list[Operations] = []
        for write in writes:
            if isinstance(error := write.exception(), Unfinished):
                outcomes.append(error.written)
                missed += error.rest
            else:
                outcomes.append(write.result())
        return missed

    def _redirect(self, missed: list[Operations], commit: Commit, outcomes: list[Written]) -> None:
        """Starting again from the checkpoint takes so long that a resharding would outrun it each time."""

        def send() -> None:
            self.copies.look()
            missed[:] = self._apply_all(self.parts(Operations.joined(missed)), commit, outcomes)
            if missed:
                raise Redirected(f"{self.name}: a slot is open; finish moving it, as `redis-cli --cluster fix` does")

        self.topology.persist(send)

    def purge(self, job: Purge, checkpoint: Checkpoint) -> Step:
        return self._step(lambda: Redis.purge(self, job, checkpoint))

    def list_keys(self, place: str, patterns: Sequence[str]) -> tuple[Step, list[str]]:
        return (self._pause(), []) if self.topology.layout.is_resharding else super().list_keys(place, patterns)

    def sweep_keys(self, job: KeySweep, kept: Callable[[list[str]], set[str]], checkpoint: Checkpoint) -> Step:
        return self._step(lambda: Redis.sweep_keys(self, job, kept, checkpoint))

    def prepare(self, job: Reconcile, owned: OwnedByRule, checkpoint: Checkpoint) -> Step:
        if self.topology.layout.is_resharding:
            return self._pause()
        if not job.scan:
            self.sweeper = Sweeper(ClusterWalk(self.copies), self.spellings)
        return self._step(lambda: Redis.prepare(self, job, owned, checkpoint))

    def sweep(self, job: Reconcile, owned: OwnedByRule, checkpoint: Checkpoint) -> Step:
        """A write clears its suspect only on the primary that collected it, so a move voids the list."""
        if any(owned[rule].mirrored for rule in job.causes) and not ClusterWalk(self.copies).knows(job.scan):
            return Step(repeat=True)
        return super().sweep(job, owned, checkpoint)

    def _step(self, step: Callable[[], Step]) -> Step:
        try:
            return step()
        except Redirected:
            return self._pause()

    def _pause(self) -> Step:
        time.sleep(REDIRECT_PAUSE)
        self.copies.look()
        return Step(False)

    def close(self) -> None:
        self.writers.shutdown()
        super().close()
