"""Writes on their way to a sink, coalesced: the last one for each entry wins."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import orjson

from binsync.model.checkpoint import DeadLetter
from binsync.model.forms import Form
from binsync.model.schema import TableName
from binsync.model.values import Key

STAMP = "_binsync"  # The field of each indexed document that says who wrote it.
STAMP_MEMBER = b'"_binsync":'
COMPUTED = "computed"  # In a stamp: for each computed field, a digest of its function and its inputs.
KEYSPACE = ""  # The target of plain keys. Any other has a name, as an index has.
FAILED = b""  # In place of a document that couldn't be made. Like None, it deletes the entry.

Address = Any  # A key or a document's id; or (id, routing). Not a union, to keep checks off the hot path.
Writes = dict[Address, bytes | None]
Origin = tuple[str, int]  # A transaction's GTID, and its time.


class Lookup(NamedTuple):
    """A way to a rule's rows in a table: by their keys, or from the changed rows of the include at `path`."""

    rule: str
    table: TableName
    path: str


class Subject(NamedTuple):
    """Whose changes a journal's records are."""

    rule: str
    table: TableName
    row_key: Callable[[str], Key]  # From an address.


# One change in a journal: its subject, its address, its key, the row before and after, and its transaction.
# A changed key is a delete and an insert, which each end with the other's key.
Record = tuple[Subject, str, bytes, bytes | None, bytes | None, Origin, bytes | None]


@dataclass
class Batch:
    writes: defaultdict[str, Writes] = field(default_factory=partial(defaultdict, dict))
    stale: set[str] = field(default_factory=set)  # Keys to invalidate.
    failures: dict[tuple[str, Address], DeadLetter] = field(default_factory=dict)
    dirty: defaultdict[Lookup, set[Key]] = field(default_factory=partial(defaultdict, set))  # Documents to rebuild.
    signals: defaultdict[Form, set[str]] = field(default_factory=partial(defaultdict, set))  # Other invalidations.
    events: dict[Form, list[tuple[Any, ...]]] = field(default_factory=dict)  # Each stream's entries, in order.
    origin: Origin = ("", 0)  # Of the transaction being applied, in a lane with streams.
    # How many rows have taken or left each of these entries, which other rows may give too.
    moves: defaultdict[str, Counter[Address]] = field(default_factory=partial(defaultdict, Counter))
    # Deletes that a read is about to replace, of documents that hold more than it gives. Each with its row.
    retired: dict[tuple[str, Address], tuple[Lookup, Key]] = field(default_factory=dict)
    computed: set[str] = field(default_factory=set)  # The digests of its documents' computed values.
    serial: int | None = None  # Of the job that read its rows.
    # Each journal's changes, in order. They precede its `writes`, which come from reads.
    records: defaultdict[str, list[Record]] = field(default_factory=partial(defaultdict, list))
    begins_copy: bool = False  # It holds the first rows of a table's copy,
    ends_copy: bool = False  # or the last.

    def __len__(self) -> int:
        count = len(self.stale)
        for parts in self.writes, self.dirty, self.signals, self.events, self.records:
            if parts:
                count += sum(map(len, parts.values()))
        return count

    def marks(self, form: Form | None) -> set[str]:
        """Where an invalidation of this form puts its keys."""
        return self.signals[form] if form else self.stale

    def letters(self) -> list[DeadLetter]:
        """The failures that no later write replaced."""
        return [letter for (target, at), letter in self.failures.items() if self.writes[target].get(at) == FAILED]

    def entries(self) -> Iterator[tuple[str, str]]:
        """The target and name of each entry that it writes, which clears that entry's dead letter."""
        yield from ((target, entry_name(address)) for target, writes in self.writes.items() for address in writes)
        yield from ((KEYSPACE, key) for form, keys in self.signals.items() if form.kind == "bump" for key in keys)
        yield from ((KEYSPACE, form.subject) for form in self.events)
        for form in (form for form in self.signals if form.kind == "request"):
            yield from ((form.letter_target, key) for key in self.signals[form])
        yield from ((target, record[1]) for target, records in self.records.items() for record in records)

    def yield_to(self, newer: "Batch") -> None:
        """Forget the entries that the other batch writes."""
        for target, writes in self.writes.items():
            for address in writes.keys() & newer.writes.get(target, {}).keys():
                del writes[address]
            for record in newer.records.get(target, ()):
                writes.pop(record[1], None)
            # A delete under an old routing can reach the shard that holds the newer document.
            if routed := [at for at, body in writes.items() if body is None and isinstance(at, tuple)]:
                written = {entry_name(at) for at, body in newer.writes.get(target, {}).items() if body}
                for address in (at for at in routed if at[0] in written):
                    del writes[address]

    def absorb(self, older: "Batch") -> None:
        older.yield_to(self)
        for target, writes in older.writes.items():
            self.writes[target].update(writes)
        self.stale |= older.stale
        self.failures = older.failures | self.failures
        for target, moves in older.moves.items():
            self.moves[target].update(moves)
        self.serial, self.begins_copy, self.ends_copy = older.serial, older.begins_copy, older.ends_copy


def entry_name(address: Address) -> str:
    return str(address[0] if isinstance(address, tuple) else address)


def with_stamp(document: bytes, stamp: bytes) -> bytes:
    return b"%b%b%b%b}" % (document[:-1], b"," * (document != b"{}"), STAMP_MEMBER, stamp)


def stamp_start(body: bytes) -> int:
    """The stamp is the last member, and holds no object of its own name. In a string, each quote has a backslash."""
    return body.rindex(b'"_binsync":{')


def without_stamp(body: bytes) -> bytes:
    return body[: stamp_start(body)].removesuffix(b",") + b"}"


def stamp_of(body: bytes | None) -> dict[str, Any]:
    """The rest of the document may hold numbers that orjson can't read back."""
    assert body
    stamp: dict[str, Any] = orjson.loads(body[stamp_start(body) + len(STAMP_MEMBER) : -1])
    return stamp


def stamped_rule(stamp: Mapping[str, Any]) -> str:
    """Its `owner` is DEPLOYMENT/RULE."""
    return str(stamp["owner"]).partition("/")[2]


def rule_of(body: bytes | None) -> str:
    return stamped_rule(stamp_of(body))


def letter_for(target: str, address: Address, body: bytes | None, reason: str) -> DeadLetter:
    """For a stamped document that the sink has refused."""
    stamp, entry = stamp_of(body), entry_name(address)
    return DeadLetter(
        rule=stamped_rule(stamp), table=stamp.get("table"), key=stamp["key"], target=target, entry=entry, reason=reason
    )


def computed_digests(stamp: object) -> dict[str, str]:
    """By field. Another system may have written anything in a stamp's place."""
    found = stamp.get(COMPUTED) if isinstance(stamp, dict) else None
    return {name: each for name, each in found.items() if isinstance(each, str)} if isinstance(found, dict) else {}
