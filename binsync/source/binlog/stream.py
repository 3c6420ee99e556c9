"""The binlog as a ChangeStream."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic

from binsync.model.checkpoint import Position
from binsync.model.schema import Table
from binsync.net.addresses import MysqlAddress
from binsync.source.binlog.client import Binlog
from binsync.source.binlog.grouping import End, Entry
from binsync.source.binlog.interpreter import Interpreter
from binsync.source.binlog.logged_tables import LogFacts, LoggedTables, schema_changes
from binsync.source.binlog.lookahead import Lookahead
from binsync.source.binlog.origins import GtidNames, owners_of
from binsync.source.changes import Block, Item, SchemaChange, Selected, Subscriber, Transaction
from binsync.source.protocol import Bookmark, Moved
from binsync.source.server.catalog import Catalog
from binsync.source.server.failover_watch import FailoverWatch
from binsync.source.server.gtid import GtidSet
from binsync.source.server.places import FILE_START
from binsync.source.server.preflight import names_columns
from binsync.source.server.server import Server
from binsync.source.server.timing import commit_time
from binsync.source.tables import TableTimes

CURRENT_SECONDS = 1  # A stream that has emptied its socket within this time has no backlog.


class BinlogStream(Generic[Selected]):
    """With `peek`, it watches these `addresses` for a failover."""

    def __init__(
        self,
        server: Server,
        facts: LogFacts,
        catalog: Catalog,
        start: Position,
        notes: str,
        subscriber: Subscriber[Selected],
        addresses: Sequence[MysqlAddress],
        peek: Callable[[TableTimes], None] | None,
    ) -> None:
        self.server, self.position, self.lookahead = server, start, Lookahead(server, facts)
        self.tables = LoggedTables(facts, catalog.table, lambda: self.lookahead.coming(self.passed), notes)
        self.tables.follows_ddl = bool(notes) or not names_columns(server.session)
        self.interpreter, self.names = Interpreter(self.tables, subscriber), GtidNames()
        self.mode_file = 0  # The file for which the next two were read.
        self.only_gtids_from: GtidSet | None = None  # A place after which every transaction has one.
        self.purged = GtidSet()  # A file's list of the earlier GTIDs lacks those that a dump brought.
        self.addresses, self.peek = addresses, peek
        self.passed, self.has_more = GtidSet.parse(start.gtids), False
        self.last_gtid: bytes | None = None  # The event of the last transaction taken.
        self.is_idle, self.current_until = False, 0.0
        self.watch: FailoverWatch | None = None
        self.resources = contextlib.ExitStack()
        self.resources.callback(self.lookahead.close)

    def start(self) -> None:
        self.binlog = self.resources.enter_context(contextlib.closing(Binlog(self.server, self.position)))
        if self.peek:
            self.watch = FailoverWatch(self.addresses, self.server.id, self._progress, self.peek)
            self.resources.callback(self.watch.stopped.set)
        self.binlog.first_file()

    def read(self, timeout: float, by_transaction: bool = False) -> Block[Selected]:
        binlog = self.binlog
        self.lookahead.release(self.passed)
        entries = self.tables.block = binlog.read(timeout)
        if ends := binlog.transactions.taken_ends:
            self.last_gtid = ends[-1][1] or self.last_gtid
        self.passed, self.has_more = binlog.transactions.applied, binlog.has_more
        self.is_idle = not (entries or self.has_more)
        self.server.has_backlog = self.has_more
        if not self.has_more:
            self.current_until = time.monotonic() + CURRENT_SECONDS
        items = self._by_transaction(entries, ends) if by_transaction else self.interpreter.items(entries)
        return Block(len(entries), items)

    def schema_changes(self) -> list[SchemaChange]:
        return schema_changes((what for _, what in self.tables.block), self.tables.facts)

    def touched(self) -> GtidSet:
        return self.binlog.transactions.touched()

    def bookmark(self) -> Bookmark:
        committed_at = commit_time(self.last_gtid) if self.last_gtid else 0
        return Bookmark(self._position(), committed_at, self.binlog.file, self.tables.stored())

    def settle(self, tables: Iterable[Table]) -> None:
        if self.tables.follows_ddl:
            # Once the server names the columns, a row that is still on its way has the catalog to go by.
            self.tables.follows_ddl = not names_columns(self.server.session)
            self.tables.settle(tables if self.tables.follows_ddl else ())
            self.interpreter.forget()

    def forget(self) -> None:
        self.interpreter.forget()

    def check(self) -> None:
        if self.watch and self.watch.ahead:
            raise Moved(self.watch.ahead)

    def close(self) -> None:
        self.resources.close()

    def _position(self) -> Position:
        """A reader that goes by places gives GTIDs once they cover all, so that it can resume on any server."""
        position, reading = self.binlog.position(), self.binlog.transactions.reading
        if not reading or position.partial or position.rewind is not None:
            return position
        if self.mode_file != reading.place.file:  # A change of the mode begins a file.
            is_on = self.server.session.value("SELECT @@global.gtid_mode") == "ON"
            self.mode_file, self.purged = reading.place.file, self.server.purged_gtids()
            self.only_gtids_from = self.server.executed() if is_on else None
        if not (self.only_gtids_from and self.passed.covers(self.only_gtids_from)):
            return position
        if reading.gtids is None and self.is_idle:  # It began within this file, so it has not seen them all.
            reading.gtids = self.server.gtids_at(self.passed)
        if reading.gtids is None:
            return position
        return Position(gtids=str(reading.gtids | self.purged), cursor=self.binlog.cursor(FILE_START))

    def _by_transaction(self, entries: list[Entry], ends: Sequence[End]) -> Iterator[Item[Selected] | Transaction]:
        owners = owners_of(ends, self.names)
        return self.interpreter.by_transaction(entries[: len(owners)], owners)

    def _progress(self) -> tuple[GtidSet, object, bool]:
        """For the watch's thread."""
        is_current = self.is_idle or time.monotonic() < self.current_until
        return self.passed, self.binlog.place() if self.is_idle else None, is_current
