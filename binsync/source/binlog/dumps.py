"""Asking a server for its binlog, and finding where to ask from."""

import secrets
import struct
from collections.abc import Container

from pymysql.constants import COMMAND

from binsync.errors import CorruptLog, Outage
from binsync.model.checkpoint import LogFile
from binsync.source.binlog import events as ev
from binsync.source.binlog.framing import Framer
from binsync.source.server.gtid import GtidSet
from binsync.source.server.places import FILE_START, file_number
from binsync.source.server.server import SILENCE_SECONDS, Server, identify
from binsync.source.server.session import Session

HEARTBEAT_SECONDS = 1
THROUGH_GTID = 4
OPENING_EVENTS = 4  # A made-up rotation, the description, MariaDB's mark of encryption, and the earlier GTIDs.

FileOffset = tuple[str, int]  # A binlog file's name, and an offset in it.
NO_HINT: FileOffset = "", FILE_START


def find_start(server: Server, after: GtidSet) -> FileOffset | None:
    """A place that no later transaction precedes, for a position that MariaDB can't find as its numbers went back."""
    before, end = server.executed(), server.log_end()
    if before == after == server.executed() and end[1] < 1 << 32:  # A request has four bytes for the offset.
        return end
    oldest = server.session.query("SHOW BINARY LOGS")[0][0]
    purged = GtidSet().plus(ev.listed_spans(first_event(server, oldest, {ev.GTID_LIST})))
    return (oldest, FILE_START) if after.covers(purged) else None


def nearest_file(server: Server, number: int) -> LogFile:
    """The binlog file that has this number today; if none has, the oldest or the newest."""
    listed = server.session.query("SHOW BINARY LOGS")
    name, size, *_ = min(listed, key=lambda row: abs(file_number(row[0]) - number))
    # No further than the file's description, its second event: damage behind the checkpoint must not matter.
    description = first_event(server, name, {ev.FORMAT})
    return LogFile(number=file_number(name), created=ev.HEADER.unpack_from(description)[0], size=size)


def first_event(server: Server, name: str, kinds: Container[int]) -> bytes:
    """One of those with which every binlog file opens."""
    framer = Framer()
    with request_dump(server, (name, FILE_START)) as session, session.errors():
        for _ in range(OPENING_EVENTS):
            packet = session.connection._read_packet().get_all_data()  # type: ignore[no-untyped-call]
            for event in framer.feed(struct.pack("<I", len(packet)) + packet):
                if event[4] in kinds:
                    return event
    raise CorruptLog(f"{name} doesn't begin as a binlog file does")


def request_dump(server: Server, after: GtidSet | FileOffset, hint: FileOffset = NO_HINT) -> Session:
    """A new connection, on which the server sends what follows these transactions, or this place.

    MySQL looks for the transactions that it must send only from the `hint` on.
    """
    session = Session(server.session.address, SILENCE_SECONDS)
    if identify(session) != server.id:
        raise Outage(f"{session.address} is now another server")
    period = HEARTBEAT_SECONDS * 10**9
    session.query(
        "SET @master_binlog_checksum = @@global.binlog_checksum, @source_binlog_checksum = @@global.binlog_checksum, "
        f"@master_heartbeat_period = {period}, @source_heartbeat_period = {period}"
    )
    # The server drops an older replica that has the same id, so each connection takes one that no person would.
    server_id = (1 << 31) + secrets.randbelow((1 << 31) - 1)
    if session.mariadb:
        session.query("SET @mariadb_slave_capability = 4")
    if isinstance(after, tuple):
        name, offset = after
        command, request = COMMAND.COM_BINLOG_DUMP, struct.pack("<IHI", offset, 0, server_id) + name.encode()
    elif session.mariadb:
        state = ",".join(f"{origin}-{number}" for number, origin in after.domain_ends().values())
        # If it weren't strict, a server that doesn't find the GTID would silently go on from the next higher one.
        session.query("SET @slave_connect_state = %s, @slave_gtid_strict_mode = 1", [state])
        command, request = COMMAND.COM_BINLOG_DUMP, struct.pack("<IHI", 4, 0, server_id)
    else:
        gtids, file = after.packed(), hint[0].encode()
        command = COMMAND.COM_BINLOG_DUMP_GTID
        request = struct.pack(f"<HII{len(file)}sQI", THROUGH_GTID, server_id, len(file), file, hint[1], len(gtids))
        request += gtids
    with session.errors():
        session.connection._execute_command(command, request)
    return session
