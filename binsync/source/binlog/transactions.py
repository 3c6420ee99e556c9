"""From events to what committed transactions did, in order. No I/O.

A transaction's entries wait for its commit. One that is too large for that is handed on in parts, which is safe
because the server logs a transaction only as it commits. There are two exceptions. Rows after a savepoint may yet
be rolled back, so a large transaction with one is first read to its end and then asked for again. Rows of a
prepared XA transaction are kept until its outcome; after a restart the log is read again from the oldest prepare.
"""

from dataclasses import dataclass, field

from binsync.errors import CorruptLog
from binsync.model.checkpoint import Position
from binsync.source.binlog import events as ev
from binsync.source.binlog.events import ANONYMOUS_GTID, QUERY, XID, Xid
from binsync.source.binlog.grouping import Entry, Grouper
from binsync.source.binlog.log_reading import LogReading
from binsync.source.server.gtid import GtidSet
from binsync.source.server.places import Place

PART_BYTES = 512 << 10
PREPARED_BYTES = 4 << 20  # For all open XA transactions together.
TABLE_MAPS_KEPT = 10_000


@dataclass(frozen=True)
class LostRows:
    """Rows changed, and the log doesn't say how."""

    reason: str
    table_maps: frozenset[bytes] | None = None  # None: in any table.


@dataclass(frozen=True)
class Prepared:
    """What an XA transaction did. It is one entry, so that the count of entries is the same if its rows are lost."""

    entries: list[Entry]
    size: int
    before: GtidSet


@dataclass
class Unusual:
    """What is known of an open transaction that can't simply be handed on at its commit."""

    passed: int = 0  # Entries handed on or dropped.
    skip: int = 0  # Entries that the sink has already.
    applied: bool = False  # All of it is in the sink already.
    xa: bool = False
    savepoints: dict[bytes, int] = field(default_factory=dict)
    accented: bool = False  # A savepoint's name isn't ASCII.
    undone: list[range] = field(default_factory=list)
    foreseen: bool = False  # `undone` is complete, from a first reading.
    overflowed: bool = False
    dropped_maps: set[bytes] = field(default_factory=set)


class ReadAgain(Exception):
    """Ask the server for the log from `Transactions.seen`."""


class Transactions(Grouper):
    """`Binlog` and `FileLog` feed it events, and take the entries that are ready.

    `seen` is how far the log has been read, and `applied` how far it has been handed on, also before a restart.
    `seen` lags only while the log is read again for the rows of a prepared XA transaction.
    """

    unusual: Unusual | None
    reading: LogReading | None

    def __init__(self, start: Position) -> None:
        self.applied = GtidSet.parse(start.gtids)
        self.seen = self.applied if start.rewind is None else GtidSet.parse(start.rewind)
        super().__init__(LogReading(place) if (place := self.seen.place) else None)
        self.partial, self.offset = GtidSet.parse(start.partial), start.offset
        self.exact_domains: set[str] = set()  # In these, MariaDB sends only what follows `seen`.
        self.taken_ends = self.ends  # Those of the entries last taken.
        self.latest: bytes | None = None  # The GTID event of the last new commit, if it is of the present file.
        self.foreseen: tuple[GtidSet, list[range]] | None = None
        self.prepared: dict[Xid, Prepared] = {}

    def feed(self, events: list[bytes]) -> None:
        self._group(events)
        if self.reading:
            self._pass(ev.place_of(self.open)._replace(is_through=False) if self.open else self.reading.place)
        most = PREPARED_BYTES if self.unusual and self.unusual.xa else PART_BYTES
        if self.open is None:
            if len(self.table_maps) > TABLE_MAPS_KEPT:
                self.table_maps.clear()
        elif size_of(self.entries[self.ready :]) > most:
            self._make_room()

    def take(self) -> list[Entry]:
        """The entries up to `position()`."""
        taken = self.entries[: self.ready]
        del self.entries[: self.ready]
        self.ready, self.taken_ends, self.ends = 0, self.ends, []
        self._fold()
        return taken

    def position(self, cursor: str = "") -> Position:
        behind = self.seen if self.catching_up and not self.seen.covers(requestable(self.applied)) else None
        rewind = next(iter(self.prepared.values())).before if self.prepared else behind
        return Position(
            gtids=str(self.applied),
            partial=str(self.partial),
            offset=self.offset,
            rewind=None if rewind is None else str(rewind),
            cursor=cursor,
        )

    def touched(self) -> GtidSet:
        """The transactions of which anything was taken."""
        return self.applied | self.partial if self.offset else self.applied

    def start_over(self) -> Place | None:
        """Before the server is asked for the log. Returns the place to ask from, for a reader that goes by places."""
        self.latest = None
        if self.reading and (place := (start := requestable(self.seen)).place):
            self.seen = start
            self.reading.go_to(place)
        return self.seen.place

    def _pass(self, place: Place) -> None:
        """Between transactions the place moves too, so that it can reach the end of the log."""
        self._fold()
        if not self.seen.covers(reached := GtidSet.at(place)):
            self.seen = reached
            self.applied = self.applied if self.applied.covers(reached) else reached

    def _fold(self) -> None:
        if self.committed:
            if self.reading:
                self.reading.collect(self.committed)
            spans = ev.gtid_spans(self.committed)
            self.seen = self.seen.plus(spans)
            self.applied = self.applied.plus(spans) if self.catching_up else self.seen
            self.latest = self.committed[-1]
            self.committed.clear()

    def _rare(self, event: bytes) -> None:
        kind = event[4]
        if self.reading and (kind in ev.GTIDS or kind == ANONYMOUS_GTID):
            self._begin(self.reading.placed(event))
        elif self.reading and kind == ev.PREVIOUS_GTIDS:
            self._pass(self.reading.place)
            self.reading.gtids = GtidSet().plus(ev.earlier_spans(event)) if self.seen.covers(self.applied) else None
        elif self.reading and kind in ev.HARMLESS:
            self.reading.note(event)
        elif kind in ev.GTIDS:
            self._begin(event)
        elif kind == XID:
            self._commit(event)
        elif kind in (QUERY, ev.COMPRESSED_QUERY):
            self._statement(event)
        elif kind in ev.COMPRESSED_ROWS:
            self.entries.append((self.table_maps[event[19:25]], ev.inflate_rows(event)))
        elif kind == ev.XA_PREPARE:
            self._prepare(event)
        elif kind == ev.LOAD_DATA:
            self._note(LostRows("LOAD DATA was logged as a statement"), event)
        elif kind == ev.INCIDENT:
            self._incident(event)
        elif kind == ev.FORMAT:
            self._fold()
            self.latest = None
        elif kind == ev.GTID_LIST:
            self._fold()
            arrived = ev.HEADER.unpack_from(event)[5] & ev.MADE_UP_FLAG  # So it marks the end of the skipping.
            self.skipping = not (arrived or GtidSet().plus(ev.listed_spans(event)).covers(self.seen))
        elif kind not in ev.HARMLESS and not ev.HEADER.unpack_from(event)[5] & ev.IGNORABLE_FLAG:
            raise CorruptLog(f"the binlog holds an event of type {kind}, which this version of binsync doesn't know")

    def _incident(self, event: bytes) -> None:
        """MariaDB's has no GTID, so only its place tells whether it is news."""
        self._fold()
        if self.open or (not self.skipping and self.seen.covers(self.applied)):
            self._note(LostRows("the server logged an incident: it lost events"), event)

    def _begin(self, event: bytes) -> None:
        if self.open:
            # Only a server that crashed while logging leaves one unfinished, and it rolls that back.
            self._roll_back()
            self.open, self.partial, self.offset = None, GtidSet(), 0  # Another transaction will have its GTID.
            self._release()
        self.open, self.begun, self.unusual, self.skipping = event, False, None, False
        if event[4] == ev.MARIADB_GTID:
            self.begun = not event[31] & ev.MARIADB_STANDALONE
            if event[31] & ev.MARIADB_PREPARED_XA:
                self._unusual().xa = True
        if not self.catching_up:
            return
        self._fold()
        gtid = ev.gtid_of(event)
        # A number that we have passed may be given again.
        is_news = not self.exact_domains.isdisjoint(gtid.lasts) and self.seen.covers(self.applied)
        if self.applied.covers(gtid) and not is_news:
            self._unusual().applied = True
            return
        if gtid == self.partial:
            self._unusual().skip = self.offset
        if self.foreseen and gtid == self.foreseen[0]:
            self._unusual().undone, self._unusual().foreseen = self.foreseen[1], True
        self.catching_up = not self.seen.covers(self.applied) or bool(self.partial.spans and gtid != self.partial)

    def _statement(self, event: bytes) -> None:
        statement = ev.statement(event)
        text = statement.text
        if text == b"BEGIN":
            self.begun = True
        elif text == b"COMMIT":
            self._commit(event)
        elif text == b"ROLLBACK":
            self._roll_back()
            self._commit(event)
        elif text.startswith(b"SAVEPOINT "):
            self._unusual().savepoints[savepoint_name(text[10:])] = self._count()
            self._unusual().accented |= not text.isascii()
        elif text.startswith(b"ROLLBACK TO "):
            self._roll_back_to(savepoint_name(text[12:]))
        elif text.startswith(b"XA START"):
            self.begun = self._unusual().xa = True
        elif text.startswith(b"XA COMMIT"):
            unknown = LostRows("an XA transaction committed, and its rows are no longer in the binlog")
            self._note(self.prepared.pop(ev.named_xid(text), unknown), event)
        elif text.startswith(b"XA ROLLBACK"):
            self.prepared.pop(ev.named_xid(text), None)
            self._roll_back()
            self._commit(event)
        elif not text.startswith(b"XA END"):
            self._note(statement, event)

    def _note(self, what: object, event: bytes) -> None:
        self.entries.append((None, what))
        if not (self.open and self.begun):
            self._commit(event)

    def _prepare(self, event: bytes) -> None:
        xid, one_phase = ev.prepared_xid(event)
        unusual = self._unusual()
        if size_of(self.entries[self.ready :]) + sum(p.size for p in self.prepared.values()) > PREPARED_BYTES:
            self._drop()
        kept = self._surviving(0)
        if unusual.overflowed:
            maps = unusual.dropped_maps.union(table_map or b"" for table_map, _ in kept)
            kept = [(None, LostRows("a large XA transaction committed", None if b"" in maps else frozenset(maps)))]
        self._fold()
        prepared, self.unusual = Prepared(kept, size_of(kept), self.seen), Unusual(applied=unusual.applied)
        if one_phase:
            self.entries.append((None, prepared))
        else:
            self.prepared[xid] = prepared
        self._commit(event)

    def _roll_back_to(self, name: bytes) -> None:
        unusual = self._unusual()
        # The server matches names by a collation in which "é" is "E".
        certain = name in unusual.savepoints and not unusual.accented
        unusual.undone.append(range(unusual.savepoints[name] if certain else 0, self._count()))
        if not certain:
            self.entries.append(
                (None, LostRows("a transaction went back to a savepoint that can't be told by its name"))
            )

    def _roll_back(self) -> None:
        """Tables that can't roll back keep their changes, so what was touched is read again."""
        unusual = self._unusual()
        maps = [table_map for table_map, _ in self._surviving(0)]
        self.unusual = Unusual(applied=unusual.applied)
        if maps or unusual.passed:
            known = None if unusual.passed or None in maps else frozenset(filter(None, maps))
            self.entries.append((None, LostRows("a transaction was rolled back after it was logged", known)))

    def _commit(self, event: bytes) -> None:
        unusual = self.unusual
        if self.open and unusual and unusual.overflowed:
            self.foreseen = ev.gtid_of(self.open), unusual.undone
            del self.entries[self.ready :]
            self._fold()
            self.open, self.unusual, self.catching_up = None, None, True
            raise ReadAgain
        self._release()
        if self.open and unusual and unusual.applied:  # Reading it again mustn't take the position back.
            self._fold()
            self.seen |= ev.gtid_of(self.open)
        elif self.open:
            self.committed.append(self.open)
            if self.offset and self.partial == ev.gtid_of(self.open):
                self.partial, self.offset = GtidSet(), 0
        self.open, self.unusual = None, None

    def _make_room(self) -> None:
        unusual = self._unusual()
        if unusual.xa or (unusual.savepoints and not unusual.foreseen and not unusual.applied):
            self._drop()
            return
        self._release()
        if self.open and not unusual.applied:
            self.partial, self.offset = ev.gtid_of(self.open), max(unusual.passed, unusual.skip)

    def _drop(self) -> None:
        unusual = self._unusual()
        unusual.dropped_maps.update(table_map or b"" for table_map, _ in self._surviving(0))
        unusual.overflowed = True

    def _release(self) -> None:
        if self.unusual:
            kept = self._surviving(self.unusual.skip)
            self.entries += [] if self.unusual.applied else kept
        self.ready = len(self.entries)
        self.ends.append((self.ready, self.open))

    def _surviving(self, first: int) -> list[Entry]:
        """Remove the open transaction's entries, and return those from `first` on that weren't rolled back.

        A statement always survives: it may have written to a table that can't roll back.
        """
        unusual, entries = self._unusual(), self.entries[self.ready :]
        del self.entries[self.ready :]
        start, unusual.passed = unusual.passed, unusual.passed + len(entries)
        gone = {n for span in unusual.undone for n in range(max(span.start, start), min(span.stop, unusual.passed))}
        return [entry for n, entry in enumerate(entries, start) if n >= first and (n not in gone or not entry[0])]

    def _count(self) -> int:
        return self._unusual().passed + len(self.entries) - self.ready

    def _unusual(self) -> Unusual:
        self.unusual = self.unusual or Unusual()
        return self.unusual


def requestable(gtids: GtidSet) -> GtidSet:
    return GtidSet.at(place.requestable()) if (place := gtids.place) else gtids


def savepoint_name(text: bytes) -> bytes:
    quote = text[:1]
    return (text[1:-1].replace(quote * 2, quote) if quote in b'`"' else text).lower()


def size_of(entries: list[Entry]) -> int:
    return sum(len(what) if table_map else len(getattr(what, "text", b"")) for table_map, what in entries)
