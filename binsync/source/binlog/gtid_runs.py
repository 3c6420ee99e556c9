"""Finds the runs among GTID events, so that only the ends of each need parsing. Compiled."""

from collections.abc import Iterable

from pymysqlreplication.constants import BINLOG

from binsync.source.binlog.rows import numbers, slices

GTID, MARIADB_GTID = BINLOG.GTID_LOG_EVENT, BINLOG.MARIADB_GTID_EVENT


def runs(events: Iterable[bytes]) -> list[list[bytes]]:
    """The first and the last of each run of events that have one origin, and numbers that go up by one."""
    found: list[list[bytes]] = []
    run: list[bytes] = []
    for event in events:
        if run and _follows(event, run[1]):
            run[1] = event
        else:
            run = [event, event]
            found.append(run)
    return found


def _follows(event: bytes, last: bytes) -> bool:
    if event[4] == last[4] == GTID:  # The server's UUID, and the number.
        return _agree(event, last, 20, 16) and _is_next(event, last, 36)
    if event[4] == last[4] == MARIADB_GTID:  # The server's id, the domain, and the number.
        return _agree(event, last, 5, 4) and _agree(event, last, 27, 4) and _is_next(event, last, 19)
    return False


def _agree(event: bytes, last: bytes, at: int, width: int) -> bool:
    return slices.are_equal(event, at, last, at, width)


def _is_next(event: bytes, last: bytes, at: int) -> bool:
    """No run goes from the highest number to the lowest, whether they are read with a sign or without."""
    number, before = numbers.signed_integer(event, at, 8), numbers.signed_integer(last, at, 8)
    return number > 0 and number - 1 == before
