"""A Cluster as a sink. A script without a shebang may name any slot of its server, one in each command."""

import contextlib
import secrets
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from binsync.model.batch import Batch
from binsync.model.checkpoint import Checkpoint, Purge, Reconcile
from binsync.sinks.protocol import Commit, OwnedByRule
from binsync.sinks.redis import keyspace
from binsync.sinks.redis.client import Client, Redirected, Script
from binsync.sinks.redis.cluster.routing import RoutedClient
from binsync.sinks.redis.cluster.state import ClusterState
from binsync.sinks.redis.cluster.topology import REDIRECT_PAUSE, Topology
from binsync.sinks.redis.operations import Operations
from binsync.sinks.redis.primary import Primary
from binsync.sinks.redis.sink import Redis
from binsync.sinks.redis.walk import Walk

MOST_WRITERS = 16

# A key that waits for its second delete may have moved to another primary, so these only keep the list.
DUE = Script(f"""
local waiting, time = KEYS[1] .. ':again', redis.call('TIME')
local now = string.format('%.0f', time[1] * 1000 + time[2] / 1000)
return {{now, redis.call('ZCARD', waiting), redis.call('ZRANGEBYSCORE', waiting, 0, now, 'LIMIT', 0, {keyspace.PAGE})}}
""")
DONE = Script("""
local waiting = KEYS[1] .. ':again'
for at = 2, #ARGV do
  local due = redis.call('ZSCORE', waiting, ARGV[at])
  if due and tonumber(due) <= tonumber(ARGV[1]) then redis.call('ZREM', waiting, ARGV[at]) end
end
""")

Part = tuple[Primary, Operations]


class ClusterWalk(Walk):
    """A key can move from a primary that is still to be scanned to one that is done, so then the walk starts again."""

    def __init__(self, state: ClusterState) -> None:
        self.state = state
        super().__init__(state.primaries)

    def _identify(self) -> str:
        layout = self.state.look()
        return secrets.token_hex(8) if layout.is_resharding else layout.version


class RedisCluster(Redis):
    atomic = False  # One primary may take its part of a batch while another doesn't.

    def __init__(self, url: str, deployment: str, lane: str) -> None:
        super().__init__(url, deployment, lane)
        self.topology = Topology(url)
        self.client, self.name = RoutedClient(self.topology), self.topology.name
        self.copies = ClusterState(self.topology, deployment, lane)
        self.state, self.primaries = self.copies, self.copies.primaries
        self.writers = ThreadPoolExecutor(MOST_WRITERS, "primary")
        with contextlib.ExitStack() as failure:
            failure.callback(self.close)
            self.copies.load()
            failure.pop_all()

    def is_damaged(self, checkpoint: Checkpoint) -> bool:
        if self.checkpoint:  # A leader asks each second, and so notices a change while it is idle too.
            self.copies.look()
        return False

    def open(self, footprints: OwnedByRule, checkpoint: Checkpoint) -> set[str]:
        untrusted = super().open(footprints, checkpoint)
        self.walk = ClusterWalk(self.copies)
        return untrusted

    def owner(self, key: str) -> Client:
        return self.topology.layout.client_for(key)

    def parts(self, operations: Operations) -> list[Part]:
        shares = operations.split(self.topology.layout.client_for)
        return [(each, shares[each.client]) for each in self.primaries if each.client in shares]

    def write(self, batch: Batch, commit: Commit) -> None:
        parts = self.parts(Operations.of(batch, commit.clock))
        self.copies.next_checkpoint()
        if missed := self._apply_all(self._with_idle(parts), commit.checkpoint):
            # No primary may record this batch again until all of it has arrived.
            self.copies.set_notes("")
            self._redirect(missed, commit.checkpoint)
            checkpoint = Checkpoint.decode(commit.checkpoint)
            checkpoint.starved |= bool(self.checkpoint and self.checkpoint.starved)
            self.copies.next_checkpoint()
            for primary, nothing in self._with_idle([]):
                primary.apply(nothing, checkpoint.encode())
        if any(form.kind == "again" for form in batch.signals):
            self.may_wait = True

    def _with_idle(self, parts: list[Part]) -> list[Part]:
        busy = [primary.state for primary, _ in parts]
        idle = (member for member in self.copies.members.values() if member not in busy)
        return [*parts, *((Primary(member.client, member, width=1), Operations()) for member in idle)]

    def _apply_all(self, parts: Sequence[Part], checkpoint: str) -> list[Operations]:
        """Returns the parts that met a moving slot. Some of each may be applied."""
        writes = {self.writers.submit(self.apply, *part, checkpoint): part[1] for part in parts}
        wait(writes)
        missed = [write for write in writes if isinstance(write.exception(), Redirected)]
        for write in writes.keys() - missed:
            write.result()
        return [writes[write] for write in missed]

    def _redirect(self, missed: list[Operations], checkpoint: str) -> None:
        """Starting again from the checkpoint takes so long that a resharding would outrun it each time."""

        def send() -> None:
            self.copies.look()
            missed[:] = self._apply_all([part for each in missed for part in self.parts(each)], checkpoint)
            if missed:
                raise Redirected(f"{self.name}: a slot is open; finish moving it, as `redis-cli --cluster fix` does")

        self.topology.persist(send)

    def delete_again(self) -> bool:
        if not self.may_wait:
            return False
        self.may_wait = has_more = False  # First, since a write may set it meanwhile.
        for member in self.copies.members.values():
            now, waiting, keys = member.client.run(DUE, [member.key])
            if keys:
                self.client.call("UNLINK", *keys)
                member.client.run(DONE, [member.key], now, *keys)
            if waiting > len(keys):
                self.may_wait = True
            has_more |= len(keys) == keyspace.PAGE
        return has_more

    def purge(self, job: Purge, checkpoint: Checkpoint) -> bool:
        return self._step(lambda: Redis.purge(self, job, checkpoint))

    def prepare(self, job: Reconcile, footprints: OwnedByRule, checkpoint: Checkpoint) -> bool:
        if self.topology.layout.is_resharding:
            return self._pause()
        if not job.scan:
            self.walk = ClusterWalk(self.copies)
        return self._step(lambda: Redis.prepare(self, job, footprints, checkpoint))

    def sweep(self, job: Reconcile, footprints: OwnedByRule, checkpoint: Checkpoint) -> bool:
        """A write clears its suspect only on the primary that collected it, so a move voids the list."""
        if any(footprints[rule].mirrored for rule in job.causes) and not ClusterWalk(self.copies).knows(job.scan):
            checkpoint.make_due(job.causes)
            return True
        self.copies.next_checkpoint()
        return super().sweep(job, footprints, checkpoint)

    def _step(self, step: Callable[[], bool]) -> bool:
        try:
            return step()
        except Redirected:
            return self._pause()

    def _pause(self) -> bool:
        time.sleep(REDIRECT_PAUSE)
        self.copies.look()
        return False

    def close(self) -> None:
        self.writers.shutdown()
        super().close()
