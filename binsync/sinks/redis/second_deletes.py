"""The keys that wait for a second delete, in a sorted set beside each copy of the state."""

from collections.abc import Iterable

from binsync.sinks.redis.client import Client, Script
from binsync.sinks.redis.state import RedisState

PAGE = 500

# A key that waits for its second delete may have moved to another primary, so these only keep the list.
# They are not fenced: whoever deletes a cached key does no harm.
DUE = Script(f"""
local waiting, time = KEYS[1] .. ':again', redis.call('TIME')
local now = string.format('%.0f', time[1] * 1000 + time[2] / 1000)
return {{now, redis.call('ZCARD', waiting), redis.call('ZRANGEBYSCORE', waiting, 0, now, 'LIMIT', 0, {PAGE})}}
""")
DONE = Script("""
local waiting = KEYS[1] .. ':again'
for at = 2, #ARGV do
  local due = redis.call('ZSCORE', waiting, ARGV[at])
  if due and tonumber(due) <= tonumber(ARGV[1]) then redis.call('ZREM', waiting, ARGV[at]) end
end
""")


class SecondDeletes:
    """`client` reaches any key."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.batches = 0  # That have added keys. The writing thread counts them.
        self.emptied_at = -1  # That count, when the lists were last found empty.

    def note_batch(self) -> None:
        self.batches += 1

    def step(self, states: Iterable[RedisState]) -> bool:
        """Whether more keys may be due."""
        if (batches := self.batches) == self.emptied_at:
            return False
        has_more = is_waiting = False
        for state in states:
            now, waiting, keys = state.client.run(DUE, [state.key])
            if keys:
                self.client.call("UNLINK", *keys)
                state.client.run(DONE, [state.key], now, *keys)
            is_waiting |= waiting > len(keys)
            has_more |= len(keys) == PAGE
        self.emptied_at = -1 if is_waiting else batches
        return has_more
