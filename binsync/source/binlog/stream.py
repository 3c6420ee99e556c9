"""The binlog as a ChangeStream."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Generic

from binsync.model.checkpoint import Position
from binsync.net.addresses import MysqlAddress
from binsync.source.binlog.client import Binlog
from binsync.source.binlog.events import Statement
from binsync.source.binlog.interpreter import Interpreter, transaction
from binsync.source.binlog.transactions import Entry
from binsync.source.changes import Block, Item, SchemaChange, Selected, Transaction
from binsync.source.protocol import Bookmark, Moved
from binsync.source.server.failover_watch import FailoverWatch
from binsync.source.server.gtid import GtidSet
from binsync.source.server.server import Server
from binsync.source.server.timing import commit_time
from binsync.source.tables import TableTimes

CURRENT_SECONDS = 1  # A stream that has emptied its socket within this time has no backlog.


class BinlogStream(Generic[Selected]):
    """With `peek`, it watches these `addresses` for a failover."""

    def __init__(
        self,
        server: Server,
        start: Position,
        interpreter: Interpreter[Selected],
        addresses: Sequence[MysqlAddress],
        peek: Callable[[TableTimes], None] | None,
    ) -> None:
        self.server, self.position, self.interpreter = server, start, interpreter
        self.addresses, self.peek = addresses, peek
        self.passed, self.has_more = GtidSet.parse(start.gtids), False
        self.entries: list[Entry] = []  # Of the last block.
        self.last_gtid: bytes | None = None  # The event of the last transaction taken.
        self.is_idle, self.current_until = False, 0.0
        self.watch: FailoverWatch | None = None
        self.resources = contextlib.ExitStack()

    def start(self) -> None:
        self.binlog = self.resources.enter_context(contextlib.closing(Binlog(self.server, self.position)))
        if self.peek:
            self.watch = FailoverWatch(self.addresses, self.server.id, self._progress, self.peek)
            self.resources.callback(self.watch.stopped.set)
        self.binlog.first_file()

    def read(self, timeout: float, by_transaction: bool = False) -> Block[Selected]:
        binlog = self.binlog
        entries = self.entries = binlog.read(timeout)
        if ends := binlog.transactions.taken_ends:
            self.last_gtid = ends[-1][1] or self.last_gtid
        self.passed, self.has_more = binlog.transactions.applied, binlog.has_more
        self.is_idle = not (entries or self.has_more)
        if not self.has_more:
            self.current_until = time.monotonic() + CURRENT_SECONDS
        return Block(len(entries), self._each(entries, ends) if by_transaction else self.interpreter.items(entries))

    def schema_changes(self) -> list[SchemaChange]:
        statements = [entry for entry in self.entries if isinstance(entry[1], Statement)]
        return [item for item in self.interpreter.items(statements) if isinstance(item, SchemaChange)]

    def touched(self) -> GtidSet:
        return self.binlog.transactions.touched()

    def bookmark(self) -> Bookmark:
        committed_at = commit_time(self.last_gtid) if self.last_gtid else 0
        return Bookmark(self.binlog.transactions.position(), committed_at, self.binlog.file)

    def forget(self) -> None:
        self.interpreter.forget()

    def check(self) -> None:
        if self.watch and self.watch.ahead:
            raise Moved(self.watch.ahead)

    def close(self) -> None:
        self.resources.close()

    def _each(
        self, entries: list[Entry], ends: Sequence[tuple[int, bytes | None]]
    ) -> Iterator[Item[Selected] | Transaction]:
        start = 0
        for end, gtid in ends:
            if end > start:
                yield transaction(gtid)
                yield from self.interpreter.items(entries[start:end])
            start = end

    def _progress(self) -> tuple[GtidSet, object, bool]:
        """For the watch's thread."""
        is_current = self.is_idle or time.monotonic() < self.current_until
        return self.passed, self.binlog.place() if self.is_idle else None, is_current
