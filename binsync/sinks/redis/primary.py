"""All that is done to the keys of one server: its part of a batch, its scans, and its suspects."""

import re
import time
from collections.abc import Collection, Sequence
from importlib.resources import files

from binsync.model.checkpoint import Checkpoint, DeadLetter
from binsync.model.forms import decoded
from binsync.sinks.protocol import Written
from binsync.sinks.redis import ahead, costs
from binsync.sinks.redis.client import NO_ROOM, Argument, Client, NoRoom, Redirected, Script
from binsync.sinks.redis.operations import Operations
from binsync.sinks.redis.state import RedisState, fenced

WIDEST = 2000  # Keys in one command: Lua unpacks at most 8,000 values.
MEMBERS, KEYS = 300, 1000  # So many of either keep a script within `costs.BUDGET`.
EVICTED, SWEPT = -1, 0
ROOMY = 0.9  # Of maxmemory: below this, a server that was full is given data again.

SHARED = """
local function failed(reply, word) return type(reply) == 'table' and reply.err and reply.err:find(word, 1, true) end
local function on_keys(command, first, last, width)
  for from = first, last, width do redis.call(command, unpack(ARGV, from, math.min(from + width - 1, last))) end
end
local function member_at(address)
  local kind, size, from = address:match('^binsync:(z?set):(%d+):()')
  if kind then return kind, address:sub(from, from + size - 1), address:sub(from + size + 1) end
end
local function remove(address)
  local kind, key, member = member_at(address)
  if not kind then return redis.call('UNLINK', address) end
  if redis.call('TYPE', key).ok == kind then redis.call(kind == 'set' and 'SREM' or 'ZREM', key, member) end
end
"""
WRITE = fenced(f"{SHARED}local NO_ROOM = '{NO_ROOM}'\n" + files(__package__).joinpath("write.lua").read_text("utf-8"))
# The set holds its own name, so that its eviction shows.
BEGIN_COLLECTING = fenced("redis.call('UNLINK', suspects) redis.call('SADD', suspects, suspects) save()")
COLLECT = fenced("save() in_slices(3, #ARGV, 'SADD', suspects)")
# The arguments: a cursor within the first key; then keys, each with its type. Returns the keys done, and a cursor.
COLLECT_MEMBERS = fenced(f"""
save()
local cursor, room = ARGV[3], {MEMBERS}
for at = 4, #ARGV, 2 do
  local key, kind = ARGV[at], ARGV[at + 1]
  local found = redis.call('TYPE', key).ok
  if found == kind then
    local page = redis.call(kind == 'set' and 'SSCAN' or 'ZSCAN', key, cursor, 'COUNT', {MEMBERS})
    local prefix = 'binsync:' .. kind .. ':' .. #key .. ':' .. key .. ':'
    for n = 1, #page[2], kind == 'set' and 1 or 2 do redis.call('SADD', suspects, prefix .. page[2][n]) end
    if page[1] ~= '0' then return {{(at - 4) / 2, page[1]}} end
    room = room - #page[2]
  elseif found ~= 'none' then
    redis.call('SADD', suspects, key)
  end
  cursor, room = '0', room - 1
  if room <= 0 then return {{(at - 2) / 2, cursor}} end
end
return {{(#ARGV - 3) / 2, '0'}}
""")
SWEEP = fenced(f"""{SHARED}
save()
if redis.call('SREM', suspects, suspects) == 0 then return {EVICTED} end
local entries = redis.call('SPOP', suspects, {MEMBERS})
for _, address in ipairs(entries) do remove(address) end
if #entries > 0 then redis.call('HDEL', letters, unpack(entries)) end
redis.call('SADD', suspects, suspects)
return #entries
""")
END_SWEEP = fenced("redis.call('UNLINK', suspects) save()")
TAKEN = Script("""
local found = {}
for _, key in ipairs(ARGV) do
  if redis.call('EXISTS', key) == 1 and not (KEYS[1] and redis.call('SISMEMBER', KEYS[1], key) == 1) then
    found[#found + 1] = key
  end
end
return found
""")


class Unfinished(Redirected):
    """A slot moved under one of a batch's scripts. Those before it are done, and must not run again."""

    def __init__(self, cause: Redirected, written: Written, rest: Sequence[Operations]) -> None:
        super().__init__(str(cause))
        self.written, self.rest = written, rest


class Primary:
    """`width` is how many keys one command may name; where they could be in different slots, 1."""

    def __init__(self, client: Client, state: RedisState, width: int = WIDEST) -> None:
        self.client, self.state, self.width = client, state, width

    def with_shares(self, operations: Operations) -> Operations:
        if len(shares := costs.cut(operations, self.width)) > 1:  # A single one is the whole, which would make a cycle.
            operations.shares = shares
        return operations

    def apply(self, operations: Operations, checkpoint: str = "") -> Written:
        """Does nothing if they need room that the server lacks. The last script saves the checkpoint."""
        # A lane keeps `ahead` in its checkpoint until it sends the batch again.
        is_replay = checkpoint and self.state.inherited and not Checkpoint.decode(checkpoint).ahead
        operations, added = ahead.without_added(operations, self.state.inherited if is_replay else None)
        shares, replies = operations.shares or costs.cut(operations, self.width), list[list[bytes]]()
        is_noted = checkpoint and self.state.notes_ahead and len(shares) > 1
        marks = [*ahead.marks(shares, checkpoint, added)] if is_noted else [[]] * (len(shares) - 1)
        calls = [self._call(share, share is shares[0] and operations.needs_room()) for share in shares]
        try:
            with self.state.saving(checkpoint) as last:
                for call, fields in zip(calls, [*marks, last], strict=True):
                    call[4:4] = len(fields), *fields
                self.state.run_each(WRITE, calls, replies)
        except NoRoom:
            return Written(is_full=True)
        except Redirected as error:
            raise Unfinished(error, outcome(replies), shares[len(replies) :]) from None
        if is_replay:
            self.state.inherited = None
        return outcome(replies)

    def _call(self, share: Operations, needs_room: bool) -> list[Argument]:
        """Only a batch's first script asks for room, so that a full server takes all of the batch or none."""
        return [self.width, int(needs_room), share.clock, f"{time.time():.3f}", *share.arguments()]

    def has_room(self) -> bool:
        """A server that has keys to evict stays near its limit for good."""
        info = self.client.info("default")
        policy, expiring = info.get("maxmemory_policy", ""), any(re.search("expires=[1-9]", v) for v in info.values())
        evicts = policy.startswith("allkeys-") or (policy.startswith("volatile-") and expiring)
        return evicts or not 0 < ROOMY * int(info.get("maxmemory", 0)) <= int(info["used_memory"])

    def taken(self, keys: Collection[str], is_reconciling: bool) -> list[str]:
        listed, suspects = list(keys), [self.state.suspects] * is_reconciling
        pages = (listed[first : first + KEYS] for first in range(0, len(listed), KEYS))
        return [decoded(key) for page in pages for key in self.client.run(TAKEN, suspects, *page)]

    def begin_collecting(self) -> None:
        self.state.run(BEGIN_COLLECTING)

    def collect(self, keys: Sequence[bytes]) -> None:
        if keys:
            self.state.run(COLLECT, *keys)

    def collect_members(self, keys: Sequence[tuple[bytes, str]], cursor: bytes) -> tuple[int, bytes]:
        """About a page of the members of these keys, each given with its type. Returns where to go on."""
        done, following = self.state.run(COLLECT_MEMBERS, cursor, *(part for pair in keys[:MEMBERS] for part in pair))
        return done, following

    def sweep(self) -> int:
        """How many suspects it removed, or EVICTED."""
        return int(self.state.run(SWEEP))

    def end_sweep(self) -> None:
        self.state.run(END_SWEEP)


def outcome(replies: Sequence[Sequence[bytes]]) -> Written:
    """Several scripts may file a letter for one key."""
    letters = (DeadLetter.decode(text) for reply in replies for text in reply)
    return Written([*{letter.entry: letter for letter in letters}.values()])
