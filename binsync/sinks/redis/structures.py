"""Reading hashes, sets and sorted sets, and comparing them with what a row gives. Nothing here writes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import orjson

from binsync.model.forms import Form, decoded, encoded, member_address, member_at, unpack
from binsync.sinks.contents import FIELDS_NAMED, MISSING, Mismatch, document_mismatch
from binsync.sinks.redis.client import Client, Script
from binsync.sinks.redis.costs import BUDGET, BYTES_PER_MICROSECOND
from binsync.sinks.redis.keyspace import PAGE

ENTRY, TEXT = 5, 0.5  # The costs of reading an entry, and each string in it.
MOST_READ = BUDGET // ENTRY

# The arguments: for each entry its key, its member, and the member's kind or nothing. Gives types and contents, of as
# many entries as fit the budget.
READ = Script(f"""
local found, room = {{}}, {BUDGET}
for at = 1, #ARGV, 3 do
  local key, member, wanted = ARGV[at], ARGV[at + 1], ARGV[at + 2]
  local kind, held = redis.call('TYPE', key).ok, false
  if wanted == '' and kind == 'string' then held = redis.call('GET', key)
  elseif wanted == '' and kind == 'hash' then held = redis.call('HGETALL', key)
  elseif wanted == kind and kind == 'zset' then held = redis.call('ZSCORE', key, member)
  elseif wanted == kind then held = redis.call('SISMEMBER', key, member) == 1 and '' end
  found[#found + 1], room = {{kind, held}}, room - {ENTRY}
  for _, text in ipairs(type(held) == 'table' and held or {{held or ''}}) do
    room = room - {TEXT} - #text / {BYTES_PER_MICROSECOND}
  end
  if room <= 0 then break end
end
return found
""")


def read(client: Client, addresses: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """For each, its key's type; and the string, the hash's names and values, the score, b"" for a member, or None."""
    first, count = 0, MOST_READ
    while first < len(addresses):
        places = ((member_at(address) or ("", address, "")) for address in addresses[first : first + count])
        found = client.run(READ, [], *(encoded(part) for kind, key, member in places for part in (key, member, kind)))
        yield from ((kind.decode(), held) for kind, held in found)
        first, count = first + len(found), min(2 * len(found), MOST_READ)


def compare(client: Client, expected: Mapping[str, bytes]) -> dict[str, Mismatch]:
    found = {}
    for (address, body), (kind, held) in zip(expected.items(), read(client, list(expected)), strict=True):
        form, payload = unpack(body)
        if form and (differs := mismatch(form, payload, kind, held)):
            found[address] = differs
    return found


def mismatch(form: Form, payload: bytes, kind: str, held: Any) -> Mismatch | None:
    wanted = "zset" if form.kind == "highest" else form.kind
    if kind not in (wanted, "none"):
        return Mismatch("stale", note=f"it is a {kind}, not a {wanted}")
    if held is None:  # A key with a ttl may have expired, and a hash of nothing but NULLs has no key.
        return None if form.amount or (wanted == "hash" and not hash_fields(payload)) else MISSING
    if wanted == "string":
        return None if held == payload else document_mismatch(payload, held)
    if wanted == "zset":
        return None if float(held) == float(payload) else Mismatch("stale", ("score",), content=hash(held))
    if wanted == "hash":
        ours, theirs = as_texts(hash_fields(payload)), as_texts(held)
        if differing := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
            return Mismatch("stale", tuple(differing[:FIELDS_NAMED]), content=hash(frozenset(theirs.items())))
    return None


def hash_fields(payload: bytes) -> list[str]:
    listed = orjson.loads(payload)
    return [part for pair in zip(listed[::2], listed[1::2], strict=True) if pair[1] is not None for part in pair]


def as_texts(fields: Sequence[str | bytes]) -> dict[str, str]:
    texts = [part if isinstance(part, str) else decoded(part) for part in fields]
    return dict(zip(texts[::2], texts[1::2], strict=True))


def shown(address: str, kind: str, held: Any) -> bytes | None:
    """For a person to see."""
    member = member_at(address)
    if held is None:
        return None if kind == "none" or (member and member.kind == kind) else f"a {kind}".encode()
    if kind == "hash":
        texts = [part.decode(errors="replace") if isinstance(part, bytes) else part for part in held]
        return orjson.dumps(as_texts(texts))
    return (orjson.dumps({"score": float(held)}) if held else b"present") if member else bytes(held)


def shown_body(address: str, body: bytes) -> bytes:
    form, payload = unpack(body)
    held = hash_fields(payload) if form and form.kind == "hash" else payload
    return shown(address, form.kind, held) or payload if form else payload


def entries_in(client: Client, key: bytes, kind: str | None) -> Iterator[str]:
    """The members, if the key is of this kind; else the key itself."""
    if kind is None or client.call("TYPE", key).decode() != kind:
        yield decoded(key)
        return
    cursor = b"0"
    while True:
        cursor, page = client.call("SSCAN" if kind == "set" else "ZSCAN", key, cursor, "COUNT", PAGE)
        yield from (member_address(kind, decoded(key), decoded(each)) for each in page[:: 1 + (kind == "zset")])
        if cursor == b"0":
            return
