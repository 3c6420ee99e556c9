"""The DDL that a reader has yet to reach, found by reading on over a second connection."""

import time
from collections.abc import Iterator, Sequence

from binsync.errors import Outage
from binsync.model.checkpoint import Position
from binsync.source.binlog.client import Binlog
from binsync.source.binlog.dumps import HEARTBEAT_SECONDS
from binsync.source.binlog.events import gtid_of
from binsync.source.binlog.grouping import End, Entry
from binsync.source.binlog.logged_tables import LogFacts, schema_changes
from binsync.source.changes import SchemaChange
from binsync.source.server.gtid import GtidSet
from binsync.source.server.server import SILENCE_SECONDS, Server

Found = tuple[GtidSet, SchemaChange]  # With its transaction.


class Lookahead:
    """No stretch of the log is read twice, however many tables are asked about."""

    def __init__(self, server: Server, facts: LogFacts) -> None:
        self.server, self.facts = server, facts
        self.binlog: Binlog | None = None
        self.found: list[Found] = []

    def after(self, passed: GtidSet) -> list[SchemaChange]:
        return list(self.coming(passed))

    def coming(self, passed: GtidSet) -> Iterator[SchemaChange]:
        """It reads only as far as they are taken."""
        self.release(passed)
        yield from (change for gtid, change in self.found if not passed.covers(gtid))
        goal, moved_at = self.server.executed(), time.monotonic()
        if not passed.covers(goal):
            binlog = self.binlog = self.binlog or Binlog(self.server, Position(gtids=str(passed)))
            while not binlog.transactions.applied.covers(goal):
                place = binlog.place()
                found = list(found_in(binlog.read(HEARTBEAT_SECONDS), binlog.transactions.taken_ends, self.facts))
                self.found += found
                yield from (change for _, change in found)
                moved_at = moved_at if binlog.place() == place else time.monotonic()
                if time.monotonic() - moved_at > SILENCE_SECONDS:
                    raise Outage(f"{self.server.session.address} doesn't send the rest of its binlog")

    def release(self, passed: GtidSet) -> None:
        """Its connection goes once the reader has caught up with it."""
        if self.binlog and passed.covers(self.binlog.transactions.applied):
            self.close()

    def close(self) -> None:
        if self.binlog:
            self.binlog.close()
        self.binlog, self.found = None, []


def found_in(entries: Sequence[Entry], ends: Sequence[End], facts: LogFacts) -> Iterator[Found]:
    if all(table_map for table_map, _ in entries):
        return
    start = 0
    for end, opening in ends:
        if opening:
            for change in schema_changes((what for _, what in entries[start:end]), facts):
                yield gtid_of(opening), change
        start = end
