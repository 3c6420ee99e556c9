"""Where in its binlog file a server may start a dump.

Given only GTIDs, MySQL reads the file from its start, up to a gigabyte, at each restart of a lane. So a position's
`cursor` notes where its last transaction begins. That only saves time: the GTIDs still decide what is sent.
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

    def fits(self, today: LogFile) -> bool:
        """Past 4 GB the offsets in a file's events begin again."""
        is_same = (today.number, today.created) == (self.file, self.created)
        return is_same and FILE_START < self.offset < today.size < WRAP


def cursor_at(server: str, file: LogFile, opening: bytes) -> str:
    """For the transaction that this event of that file opens."""
    _, _, _, size, end, _ = HEADER.unpack_from(opening)
    return f"{server} {file.number} {file.created} {end - size}"


def usable_shortcut(server: Server, start: Position) -> Shortcut | None:
    """MySQL doesn't test whether it can serve the GTIDs when it is also given a file, so that is done here."""
    shortcut = Shortcut.parse(start.cursor)
    if not shortcut or shortcut.server != server.id or server.by_place or start.rewind is not None:
        return None
    gtids = GtidSet.parse(start.gtids)
    is_servable = server.executed().covers(gtids) and gtids.covers(server.purged())
    return shortcut if is_servable and shortcut.fits(nearest_file(server, shortcut.file)) else None
