"""Where in its binlog file a server may start a dump.

Given only GTIDs, MySQL picks the newest file that it can, and reads that from its start: up to a gigabyte at each
restart of a lane. It also passes over files whose transactions have no GTIDs, without a word. So a position's `cursor`
notes its file, and where its last transaction begins in that. From there on, the GTIDs decide what is sent.
"""

from typing import NamedTuple, Self

from binsync.model.checkpoint import LogFile, Position
from binsync.source.binlog.dumps import nearest_file
from binsync.source.binlog.events import HEADER
from binsync.source.server.gtid import GtidSet
from binsync.source.server.places import FILE_START, WRAP
from binsync.source.server.server import Server


class Shortcut(NamedTuple):
    """The position holds all that this server had logged before the offset."""

    server: str
    file: int
    created: int
    offset: int

    @classmethod
    def parse(cls, cursor: str) -> Self | None:
        try:
            server, *numbers = cursor.split(" ")
            file, created, offset = map(int, numbers)
        except ValueError:
            return None
        return cls(server, file, created, offset)

    def into(self, today: LogFile) -> Self | None:
        """None if that is another file, or has lost its end."""
        if (today.number, today.created) != (self.file, self.created) or not FILE_START <= self.offset < today.size:
            return None
        return self if today.size < WRAP else self._replace(offset=FILE_START)  # Its events' offsets began again.


def cursor_at(server: str, file: LogFile, offset: int) -> str:
    return f"{server} {file.number} {file.created} {offset}"


def start_of(event: bytes) -> int:
    _, _, _, size, end, _ = HEADER.unpack_from(event)
    return int(end - size) % WRAP


def usable_shortcut(server: Server, start: Position) -> Shortcut | None:
    """MySQL doesn't test whether it can serve the GTIDs when it is also given a file, so that is done here."""
    shortcut = Shortcut.parse(start.cursor)
    if not shortcut or shortcut.server != server.id or server.by_place or start.rewind is not None:
        return None
    gtids = GtidSet.parse(start.gtids)
    is_servable = server.executed().covers(gtids) and gtids.covers(server.purged())
    return shortcut.into(nearest_file(server, shortcut.file)) if is_servable else None
