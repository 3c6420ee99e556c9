"""Writing and deleting documents.

All of a batch's writes have one external version, made from the lane's clock: they are the state of their rows at
that point of the log, however it was cut into batches. So batches may overlap, repeat and arrive in any order.
The writes that the server refuses for their version are left to conflicts.py.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import orjson

from binsync.model.batch import STAMP, Address, Writes
from binsync.sinks.opensearch.aliases import WriteAliases
from binsync.sinks.opensearch.bulk import Bulk
from binsync.sinks.opensearch.client import PAGE, Client, Json, SearchError

LONGEST_ID = 512
BAD_ID = f"a document's id must have 1 to {LONGEST_ID} bytes"
LARGEST_DOCUMENT = 32 << 20  # A server refuses a tenth of its heap as if it were busy, so we would retry for ever.
NEVER = b'"if_seq_no":%d,"if_primary_term":%d' % (1 << 62, 1 << 62)  # A condition that no document meets.
TOO_LARGE = f"the document is larger than {LARGEST_DOCUMENT >> 20} MiB"


class Refusals(NamedTuple):
    rejected: dict[Address, str]
    conflicts: Writes


class Note(NamedTuple):
    """A document for another index, to be written with some deletes. If that index rejects it, no harm is done."""

    alias: str
    place: Json
    document: bytes

    def item(self, **index: str) -> bytes:
        return b"%b\n%b\n" % (orjson.dumps({"index": index | self.place}), self.document)


def with_clock(document: bytes, clock: int) -> bytes:
    """In its stamp, which is its last member."""
    return b'%b,"clock":%d}}' % (document[:-2], clock)


def put_form(clock: int) -> bytes:
    """Takes an address, the length of a document without its last two braces, and the document.

    Odd versions, so that a write beats the delete of its old routing, should both reach one shard.
    """
    action = b'{"index":{"_id":%%b,"version":%d,"version_type":"external_gte"}}' % (2 * clock + 1)
    return b"%b\n%b\n" % (action, with_clock(b"%.*b}}", clock))


def delete_form(clock: int) -> bytes:
    """For the index's own name: a versioned delete ignores require_alias, and would make an index of an alias."""
    return b'{"delete":{"_id":%%b,"version":%d,"version_type":"external_gte"}}\n' % (2 * clock)


def put(aliases: WriteAliases, index: str, writes: Writes, clock: int) -> Refusals:
    form = put_form(clock)
    addresses, items, rejected = [], [], {}
    for (address, document), name in zip(writes.items(), address_jsons(writes), strict=True):
        if not document:
            continue
        if len(document) > LARGEST_DOCUMENT:
            rejected[address] = TOO_LARGE
        elif name:
            addresses.append(address)
            items.append(form % (name, len(document) - 2, document))
        else:
            rejected[address] = BAD_ID
    bulk = Bulk(aliases.client, index, items, aliases)
    rejected |= {addresses[number]: reason for number, reason in bulk.send().items()}
    return Refusals(rejected, {addresses[number]: writes[addresses[number]] for number in bulk.conflicts})


def delete(client: Client, index: str, addresses: Iterable[Address], clock: int, note: Note | None = None) -> Writes:
    """The conflicts. The note shares the deletes' request, unless rest.action.multi.allow_explicit_index is off."""
    names = {address: name for address in addresses if (name := address_json(address))}
    if not note:
        return send_deletes(client, index, names, clock, [])
    if client.allows_explicit_index:
        try:
            return send_deletes(client, index, names, clock, [note.item(_index=note.alias)])
        except SearchError as error:
            if error.kind != "illegal_argument_exception":
                raise
    Bulk(client, note.alias, [note.item()]).send()
    conflicts = send_deletes(client, index, names, clock, [])
    client.allows_explicit_index = False  # Only now is it clear that the refusal had no other cause.
    return conflicts


def send_deletes(client: Client, index: str, names: dict[Address, bytes], clock: int, notes: list[bytes]) -> Writes:
    form = delete_form(clock)
    bulk = Bulk(client, index, notes + [form % name for name in names.values()])
    if any(number >= len(notes) for number in bulk.send()):
        raise SearchError(client.name, 0, f"the index {index} refuses a delete")
    sent = list(names)
    return {sent[number - len(notes)]: None for number in bulk.conflicts if number >= len(notes)}


def address_json(address: Address) -> bytes:
    """Empty for a bad id, which would fail the whole request."""
    if type(address) is not str:
        return (name := address_json(address[0])) and b'%b,"routing":%b' % (name, orjson.dumps(address[1]))
    return orjson.dumps(address) if 0 < len(address.encode()) <= LONGEST_ID else b""


def address_jsons(addresses: Iterable[Address]) -> list[bytes]:
    """`address_json` of each. orjson allocates 4 KB for every call, so the usual ids share one."""
    listed = [*addresses]
    if {*map(type, listed)} == {str} and "" not in listed:
        lines = orjson.dumps(listed, option=orjson.OPT_INDENT_2).removeprefix(b"[\n  ").removesuffix(b"\n]")
        names = lines.split(b",\n  ")  # Within a string, a line break is escaped.
        if max(map(len, names)) <= LONGEST_ID:
            return names
    return [*map(address_json, listed)]


def mget_body(addresses: Sequence[Address]) -> bytes:
    return b'{"docs":[{"_id":%b}]}' % b'},{"_id":'.join(address_jsons(addresses))


def address_of(hit: Json) -> Address:
    return (hit["_id"], hit["_routing"]) if "_routing" in hit else hit["_id"]


def look_up(client: Client, index: str, addresses: Sequence[Address], *members: str) -> Iterator[Json]:
    """What the index holds under each address now, with these members of its stamp."""
    for first in range(0, len(addresses), PAGE):
        body = mget_body(addresses[first : first + PAGE])
        wanted = ",".join(f"{STAMP}.{member}" for member in members)
        for found in client.read("POST", index, "_mget", body=body, _source=wanted)["docs"]:
            if "error" in found:
                raise SearchError(client.name, 0, f"can't read from `{index}`", found["error"]["type"])
            yield found
