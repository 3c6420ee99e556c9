"""Times as a MySQL server tells them, so that none is ever compared with this machine's clock."""

import contextlib
import time
from dataclasses import dataclass

from binsync.model.checkpoint import Position
from binsync.source.binlog.client import Binlog
from binsync.source.binlog.dumps import HEARTBEAT_SECONDS
from binsync.source.binlog.events import ANONYMOUS_GTID, GTID, as_logged
from binsync.source.server.preflight import DENIED, show_replica_status
from binsync.source.server.server import SILENCE_SECONDS, Server
from binsync.source.server.session import MysqlError

COMMIT_TIME_AT, COMMIT_TIME_SIZE = 61, 7
ORIGINAL_FOLLOWS = 1 << 55


def commit_time(gtid_event: bytes) -> float:
    """On the server that first committed it. MariaDB's and tagged GTIDs give only when the last statement began."""
    gtid_event = as_logged(gtid_event)
    times = gtid_event[COMMIT_TIME_AT:-4] if gtid_event[4] in (GTID, ANONYMOUS_GTID) else b""
    microseconds = int.from_bytes(times[:COMMIT_TIME_SIZE], "little")
    if microseconds & ORIGINAL_FOLLOWS:
        original = int.from_bytes(times[COMMIT_TIME_SIZE : 2 * COMMIT_TIME_SIZE], "little")
        microseconds = original or microseconds - ORIGINAL_FOLLOWS
    return microseconds / 1e6 or int.from_bytes(gtid_event[:4], "little")


def next_commit_time(server: Server, gtids: str) -> float | None:
    """Of the first transaction after these. The server scans a binlog file to find it, so ask seldom."""
    deadline = time.monotonic() + SILENCE_SECONDS
    with contextlib.closing(Binlog(server, Position(gtids=gtids))) as binlog:
        while time.monotonic() < deadline:
            binlog.read(HEARTBEAT_SECONDS)
            begun = [*(event for _, event in binlog.transactions.taken_ends), binlog.transactions.open]
            if event := next(filter(None, begun), None):
                return commit_time(event)
    return None


@dataclass(frozen=True)
class Clock:
    now: float
    delay: float | None  # Behind its own primary; None for a replica that has stopped replicating.


def read_clock(server: Server) -> Clock:
    delay = replication_delay(server)
    return Clock(float(server.session.value("SELECT UNIX_TIMESTAMP(NOW(6))")), delay)


def replication_delay(server: Server) -> float | None:
    """The server's own figure, which allows for the difference between its clock and its primary's."""
    session, question = server.session, show_replica_status(server.session)
    try:
        if not session.raw_rows(question, SILENCE_SECONDS):  # Parsing its 60 columns would hold up the lane's loop.
            return 0
        with session.errors(), session.connection.cursor() as cursor:
            cursor.execute(question)
            places = [at for at, column in enumerate(cursor.description) if column[0].startswith("Seconds_Behind_")]
            delays = [channel[at] for channel in cursor.fetchall() for at in places]
    except MysqlError as error:
        if error.code in DENIED:  # MariaDB wants the SLAVE MONITOR grant, which binsync doesn't insist on.
            return 0
        raise
    known = [float(delay) for delay in delays if delay is not None]
    # A promoted replica may keep its stopped channel.
    is_stopped = delays and not known and session.is_read_only()
    return None if is_stopped else max(known, default=0)
