"""What to do about a 409: yield to a later write of ours, and overrule any other writer.

A version can't tell the two apart, since each write by another system raises it too. The clock in the stamp can.
This runs only once the earlier batches are done, and before a later one deletes anything.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from binsync.model.batch import STAMP, Address, Batch, Writes, entry_name
from binsync.sinks.opensearch.bulk import Bulk
from binsync.sinks.opensearch.client import Json, SearchError
from binsync.sinks.opensearch.documents import (
    NEVER,
    Note,
    address_json,
    address_of,
    delete,
    delete_form,
    look_up,
    put_form,
    with_clock,
)
from binsync.sinks.opensearch.state import SearchState

ROUNDS = 200  # Then the lane reports an outage, and goes on trying from its checkpoint.
HIGHEST_VERSION = 2**63 - 1  # The next one is negative.

Flying = dict[int, tuple[int, Batch]]  # The batches being written, by their id(), each with its clock.


class Write(NamedTuple):
    address: Address
    document: bytes | None  # None deletes.
    clock: int


class Conflicts:
    """Those of one batch, or of one step of a sweep, in one of the indices behind `name`."""

    def __init__(self, state: SearchState, name: str, index: str, clock: int, flying: Flying) -> None:
        self.client, self.state, self.name, self.index, self.clock = state.client, state, name, index, clock
        self.flying = flying
        self.rejected: dict[Address, str] = {}
        self.yielded_to = 0  # The highest clock of the documents that were left alone as later ones of ours.

    def overrule(self, writes: Writes) -> dict[Address, str]:
        """The reason for each document that the index rejects.

        Each write is made on condition that the document is still as it was read, so it can undo none of ours.
        """
        for _ in range(ROUNDS):
            if not writes:
                return self.rejected
            writes = self._round(writes)
        raise SearchError(self.client.name, 0, f"another writer keeps changing the same documents of {self.index}")

    def _round(self, writes: Writes) -> Writes:
        """Those that lost a race."""
        found = self._look_up(list(writes))
        # A deleted document has no stamp. Only a former leader can have deleted it at a later clock.
        buried = any(document and not found[address]["found"] for address, document in writes.items())
        deleted_later = self.state.deleted_after(self.name, self.clock) if buried else set()
        chosen = [
            (address, write)
            for address, document in writes.items()
            if found[address]["found"] or entry_name(address) not in deleted_later
            if (write := self._choose(Write(address, document, self.clock), found[address]))
        ]
        bulk = self._bulk([conditional(write, found[address]) for address, write in chosen])
        for number, reason in bulk.send().items():
            address, write = chosen[number]
            if write.clock == self.clock:  # A later batch learns of its own rejections.
                self.rejected[address] = reason
        lost = {chosen[number][0] for number in bulk.conflicts}
        # The server may have started counting anew, and an older write of ours must still find a higher version.
        self._restore_versions(
            [
                write
                for address, write in chosen
                if address not in lost and found[address].get("_version", HIGHEST_VERSION) == HIGHEST_VERSION
            ]
        )
        lost |= self._unreplicated([at for at, document in writes.items() if not (document or found[at]["found"])])
        return {address: writes[address] for address in lost}

    def _unreplicated(self, unseen: Sequence[Address]) -> set[Address]:
        """Those that the primary has all the same. A replica may lack a write that a former leader never saw done."""
        if self.client.dialect.reads_primary:
            return set()
        bulk = self._bulk([b'{"delete":{"_id":%b,%b}}\n' % (address_json(address), NEVER) for address in unseen])
        bulk.send()
        return {unseen[number] for number in bulk.conflicts if number not in bulk.absent}

    def delete(self, addresses: Iterable[Address], note: Note | None = None) -> None:
        self.overrule(delete(self.client, self.index, addresses, self.clock, note))

    def _look_up(self, addresses: Sequence[Address]) -> dict[Address, Json]:
        return dict(zip(addresses, look_up(self.client, self.index, addresses, "owner", "clock"), strict=True))

    def _choose(self, write: Write, found: Json) -> Write | None:
        """What the index should be made to hold; None if it is right already."""
        # A write beats a delete of the same clock, which is that of its old routing.
        stamped = clock_of(found.get("_source", {}).get(STAMP), self.state.deployment)
        if stamped >= write.clock + bool(write.document):
            self.yielded_to = max(self.yielded_to, stamped)
            return None
        # The other writer may have replaced a later batch's document, stamp and all, and that batch won't look again.
        address = address_of(found) if found["found"] else write.address
        for clock, batch in sorted(self.flying.copy().values(), key=lambda each: -each[0]):
            if clock > write.clock and (document := batch.writes.get(self.name, {}).get(address)):
                return Write(address, document, clock)
        return write if write.document or found["found"] else None

    def _restore_versions(self, writes: Sequence[Write]) -> None:
        puts = [put_form(clock) % (address_json(at), len(body) - 2, body) for at, body, clock in writes if body]
        self._bulk(puts).send()
        deletes = [delete_form(clock) % address_json(at) for at, document, clock in writes if not document]
        Bulk(self.client, self.index, deletes).send()

    def _bulk(self, items: Sequence[bytes]) -> Bulk:
        return Bulk(self.client, self.index, items, self.state.aliases)


def clock_of(stamp: object, deployment: str) -> int:
    """-1 unless the stamp is ours, and has a clock."""
    match stamp:
        case {"owner": str(owner), "clock": int(clock)} if owner.startswith(f"{deployment}/"):
            return clock
    return -1


def conditional(write: Write, found: Json) -> bytes:
    name = address_if_unchanged(write.address, found) if found["found"] else address_json(write.address)
    if not write.document:
        return b'{"delete":{"_id":%b}}\n' % name
    action = b"index" if found["found"] else b"create"
    return b'{"%b":{"_id":%b}}\n%b\n' % (action, name, with_clock(write.document, write.clock))


def address_if_unchanged(address: Address, found: Json) -> bytes:
    return b'%b,"if_seq_no":%d,"if_primary_term":%d' % (address_json(address), found["_seq_no"], found["_primary_term"])
