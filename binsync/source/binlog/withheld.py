"""Transactions that were logged without GTIDs, and that a reader has yet to read once gtid_mode is ON.

MySQL then ends the dump at the event that opens each. It sends all the others, so the reader asks again from behind
that event, and makes one up in its place. That takes a connection for each transaction.
"""

from collections.abc import Iterator

from binsync.model.schema import Column, Kind
from binsync.source.binlog import events as ev
from binsync.source.server.places import FILE_START, Place, file_number
from binsync.source.server.session import Session
from binsync.source.snapshot import results

MOST_WITHHELD = 5000  # More would keep the sinks stale for longer than most repairs take.
EVENTS_AT_A_TIME = 1000
FILE, NUMBER, TYPE = Column("", Kind.BINARY), Column("", Kind.INTEGER), Column("", Kind.TEXT)
LISTING = (FILE, NUMBER, TYPE, NUMBER, NUMBER)  # With its offset, its server's id and its end.
BODY_BYTES = 42  # Those of the shortest opening, which has no commit time.


class Withheld:
    """For one reader."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.ends: dict[Place, int] = {}  # Of the openings that lie ahead.
        self.stepped: tuple[int, int] | None = None  # The offsets of the one that has yet to be made up.

    def step_over(self, place: Place) -> int | None:
        """The offset behind the opening at that place. None if there is none, or if too many follow."""
        if place not in self.ends:
            self.ends = {}
            for start, end in openings(self.session, place):
                if len(self.ends) == MOST_WITHHELD:
                    self.ends = {}
                    break
                self.ends[start] = end
        self.stepped = (place.offset, self.ends[place]) if place in self.ends else None
        return self.ends.get(place)

    def restored(self, events: list[bytes]) -> list[bytes]:
        """With an opening before the event that follows the one stepped over. It has that event's time."""
        for at, event in enumerate(events):
            time, kind, server_id, *_ = ev.HEADER.unpack_from(event)
            if self.stepped and kind not in (ev.ROTATE, ev.FORMAT):
                (start, end), self.stepped = self.stepped, None
                header = ev.HEADER.pack(time, ev.ANONYMOUS_GTID, server_id, end - start, end, 0)
                return [*events[:at], header + bytes(BODY_BYTES) + ev.PADDING, *events[at:]]
        return events


def openings(session: Session, first: Place) -> Iterator[tuple[Place, int]]:
    """Where each starts and ends, up to the first transaction that has a GTID."""
    for name, size, *_ in session.query("SHOW BINARY LOGS")[:-1]:  # Turning the mode on began a file.
        number = file_number(name)
        offset = first.offset if number == first.file else FILE_START
        while number >= first.file and offset < size:
            listing = (
                f"SHOW BINLOG EVENTS IN {session.connection.escape(name)} FROM {offset:d} LIMIT {EVENTS_AT_A_TIME}"
            )
            events = results.select(session, listing, LISTING)
            for _, start, kind, _, end in events:
                if end <= start or kind.startswith("Gtid"):  # Past 4 GB an end wraps, and can't be asked for.
                    return
                if kind == "Anonymous_Gtid":
                    yield Place(first.server, number, start), end
            offset = events[-1][-1] if events else size
