"""A lane's own keys: `binsync:NAME:LANE:state`, and beside it `:requests`, `:letters` and `:suspects`."""

import itertools
import secrets
import threading
from collections.abc import Collection, Iterator
from typing import Any

from binsync.model.checkpoint import Checkpoint, DeadLetter, Lease, Request
from binsync.sinks.redis.client import STATE_CHANGED, Argument, Client, Script
from binsync.sinks.state_store import Record

PAGE = 1000


class Fenced(Script):
    def __init__(self, body: str, source: str) -> None:
        super().__init__(source)
        self.body = body


def fenced(body: str) -> Fenced:
    """A script that runs only if nobody else has written the state. Its own arguments start at ARGV[3].

    At maxmemory Redis lets a script go on once it has made a write that needs no memory, as HDEL is. So a full
    server refuses a body that begins by storing data, and takes one that only deletes.
    """
    source = f"""
local state, suspects, letters = KEYS[1], KEYS[2], KEYS[3]
if (redis.call('HGET', state, 'revision') or '') ~= ARGV[1] then return redis.error_reply('{STATE_CHANGED}') end
local function in_slices(first, last, ...)
  local command = {{...}}
  for from = first, last, 4000 do
    local to = math.min(from + 3999, last)
    if #command == 1 then redis.call(command[1], unpack(ARGV, from, to))
    else redis.call(command[1], command[2], unpack(ARGV, from, to)) end
  end
end
local function save(...)
  redis.call('HDEL', state, '')
  redis.call('HSET', state, 'revision', ARGV[2], ...)
end
{body}
"""
    return Fenced(body, source)


SAVE_LEASE = fenced("save('lease', ARGV[3])")
FORGET_LETTERS = fenced("in_slices(3, #ARGV, 'HDEL', letters) save()")
# The HDEL lets it into a full server.
POST = Script("redis.call('HDEL', KEYS[1], '') redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])")


class RedisState:
    def __init__(self, client: Client, deployment: str, lane: str, name: str = "state") -> None:
        self.client = client
        prefix = f"binsync:{deployment}:{lane}"
        self.key, self.suspects, self.letters_key = self.keys = [f"{prefix}:{x}" for x in (name, "suspects", "letters")]
        self.requests_key = f"{prefix}:requests"
        self.lock = threading.Lock()
        self.revision = ""
        self.revisions = map(f"{secrets.token_hex(8)}:{{}}".format, itertools.count())

    def run(self, script: Script, *arguments: Argument) -> Any:
        with self.lock:
            following = next(self.revisions)
            result = self.client.run(script, self.keys, self.revision, following, *arguments)
            self.revision = following
            return result

    def load(self) -> Record:
        checkpoint, lease, revision = self.client.call("HMGET", self.key, "checkpoint", "lease", "revision")
        return Record(
            checkpoint and Checkpoint.decode(checkpoint), lease and Lease.decode(lease), (revision or b"").decode()
        )

    def claim(self, seen: Record, lease: Lease) -> None:
        self.revision = seen.revision
        self.renew(lease)

    def renew(self, lease: Lease) -> None:
        self.run(SAVE_LEASE, lease.encode())

    def requests(self) -> list[Request]:
        return [Request.decode(text) for text in self.client.call("HVALS", self.requests_key)]

    def post(self, request: Request) -> None:
        self.client.run(POST, [self.requests_key], request.id, request.encode())

    def withdraw(self, request: Request) -> None:
        self.client.call("HDEL", self.requests_key, request.id)

    def letters(self) -> Iterator[DeadLetter]:
        cursor = b"0"
        while True:
            cursor, pairs = self.client.call("HSCAN", self.letters_key, cursor, "COUNT", PAGE)
            yield from map(DeadLetter.decode, pairs[1::2])
            if cursor == b"0":
                return

    def letter_count(self) -> int:
        return int(self.client.call("HLEN", self.letters_key))

    def forget_letters(self, rules: Collection[str] | None, before: int) -> None:
        old = (
            field_of(each.target, each.entry)
            for each in self.letters()
            if each.clock < before and (rules is None or each.rule in rules)
        )
        while entries := list(itertools.islice(old, PAGE)):
            self.run(FORGET_LETTERS, *entries)


def field_of(target: str, entry: str) -> str:
    """A dead letter's name in the hash. Only those of another sink have a target."""
    return f"{target} {entry}" if target else entry
