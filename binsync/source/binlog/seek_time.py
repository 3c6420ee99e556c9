"""Where in a server's binlog a time lies."""

import bisect
from datetime import UTC, datetime

from binsync.errors import BinsyncError
from binsync.source.binlog import events as ev
from binsync.source.binlog.dumps import first_event
from binsync.source.server.gtid import GtidSet
from binsync.source.server.places import FILE_START, Place, file_number
from binsync.source.server.server import Server


def logged_before(server: Server, moment: float) -> GtidSet:
    """All that precedes the last file begun before that time. Only the first events of a few files are read."""

    def created(name: str) -> int:
        return int(ev.HEADER.unpack_from(first_event(server, name, {ev.FORMAT}))[0])

    names = [name for name, *_ in server.session.query("SHOW BINARY LOGS")]
    older = bisect.bisect_left(names, moment, key=created)
    name = names[max(older - 1, 0)]
    if server.by_place:
        earlier, is_first = GtidSet.at(Place(server.id, file_number(name), FILE_START)), file_number(name) == 1
    else:
        earlier = GtidSet().plus(ev.earlier_spans(first_event(server, name, {ev.PREVIOUS_GTIDS, ev.GTID_LIST})))
        is_first = not earlier.spans
    if not (older or is_first) and moment < (oldest := created(names[0])):
        raise BinsyncError(
            f"{server.session.address} has purged its binlog of that time\n"
            f"  fix: start at {datetime.fromtimestamp(oldest, UTC):%Y-%m-%dT%H:%M:%SZ} or later, or read archived files"
        )
    return earlier | server.purged()
