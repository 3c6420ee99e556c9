"""Redis as the state store of another sink's lane, under `binsync:NAME:LANE:hosted:`."""

import itertools
from collections.abc import Sequence

from binsync.model.batch import Batch
from binsync.model.checkpoint import DeadLetter, Lease
from binsync.sinks.redis.client import Client
from binsync.sinks.redis.cluster.topology import Topology
from binsync.sinks.redis.state import RedisState, fenced, field_of
from binsync.sinks.state_store import Record

# After the checkpoint: how many letters to clear, their names, and then names and letters to file.
SAVE = fenced("""
local last = 4 + ARGV[4]
redis.call('HDEL', state, '')
in_slices(5, last, 'HDEL', letters)
in_slices(last + 1, #ARGV, 'HSET', letters)
save('checkpoint', ARGV[3])
""")


class RedisStore(RedisState):
    """`connections` is what to close."""

    def __init__(self, client: Client, deployment: str, lane: str, connections: Client | Topology) -> None:
        # Not `:state`, by which other deployments find the lanes that write to this server.
        super().__init__(client, deployment, f"{lane}:hosted", name="checkpoint")
        self.connections = connections
        self.may_have_letters = True

    def claim(self, seen: Record, lease: Lease) -> None:
        super().claim(seen, lease)
        self.may_have_letters = self.letter_count() > 0

    def save(self, checkpoint: str, batch: Batch, letters: Sequence[DeadLetter]) -> None:
        cleared = list(itertools.starmap(field_of, batch.entries())) if self.may_have_letters else []
        filed = [part for each in letters for part in (field_of(each.target, each.entry), each.encode())]
        self.may_have_letters |= bool(letters)
        self.run(SAVE, checkpoint, len(cleared), *cleared, *filed)

    def may_evict(self) -> bool:
        return bool(self.client.eviction_policy())

    def close(self) -> None:
        self.connections.close()
