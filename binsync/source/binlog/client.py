"""A replica connection: the server's binlog from a position on, a block at a time."""

import itertools
import selectors
import socket
import ssl
from collections.abc import Iterator

from binsync.errors import CorruptLog, Outage
from binsync.model.checkpoint import LogFile, Position
from binsync.source.binlog import events as ev
from binsync.source.binlog.dumps import HEARTBEAT_SECONDS, NO_HINT, FileOffset, find_start, request_dump
from binsync.source.binlog.framing import Framer, are_plain
from binsync.source.binlog.grouping import Entry
from binsync.source.binlog.log_reading import heartbeat_after
from binsync.source.binlog.payloads import full_blocks
from binsync.source.binlog.shortcut import Shortcut, cursor_at, start_of, usable_shortcut
from binsync.source.binlog.transactions import ReadAgain, Transactions
from binsync.source.binlog.withheld import Withheld
from binsync.source.protocol import LogUnavailable, Verdict
from binsync.source.server.places import FILE_START, file_number
from binsync.source.server.seeking import Silence
from binsync.source.server.server import Server
from binsync.source.server.session import MysqlError

BLOCK_BYTES = 256 << 10
LONE_COMMIT_BYTES = 4 << 10  # After so short a read, another would find nothing, and only delay the delete.
DUMP_FAILED = 1236
# That error has many causes. These words, of MySQL and of MariaDB, mean that the log won't serve this position.
DAMAGED = ("bogus data in log event", "truncated in the middle of event", "did not pass crc check")
UNSERVABLE = (
    "purged",
    "not in the master's binlog",
    "is missing the GTID",
    "first log file name",
)
# MySQL sends no transaction without a GTID while gtid_mode is ON, and none with one while it is OFF.
ANONYMOUS = "anonymous transaction"
OTHER_MODE = (ANONYMOUS, "GTID-transaction")
NOT_FOUND = "Could not find GTID state"  # MariaDB's. Its text goes on to "purged", which is only its guess.

# `select` refuses descriptors from 1024 on, but is all that Windows has.
Poller = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Binlog:
    def __init__(self, server: Server, start: Position) -> None:
        self.server = server
        self.transactions, self.withheld = Transactions(start), Withheld(server.session)
        self.file: LogFile | None
        self.first: LogFile | None = None
        self.has_more = False
        self.blocks: Iterator[list[bytes]]
        self.fed: LogFile | None = None  # The file that `transactions` has reached. `file` may be further on.
        self.shortcut = usable_shortcut(server, start)
        self._dial(shortcut=self.shortcut)

    def read(self, timeout: float) -> list[Entry]:
        """The next entries; none if the time ran out, or if what came finished no transaction."""
        transactions = self.transactions
        try:
            if events := next(self.blocks, None) or self._receive(timeout):
                transactions.feed(events)
                self.fed = self.file or self.fed
            return transactions.take()
        except ReadAgain:
            self.close()
            self._dial()
        except ev.DECODING_ERRORS as error:
            raise undecodable(error) from None
        return transactions.take()

    def first_file(self) -> LogFile:
        """The file in which the server starts. It sends that before any transaction; none is lost by asking."""
        try:
            while not self.first:
                if events := self._receive(HEARTBEAT_SECONDS):
                    self.blocks = itertools.chain([events], self.blocks)
        except ev.DECODING_ERRORS as error:
            raise undecodable(error) from None
        return self.first

    def position(self) -> Position:
        transactions = self.transactions
        if transactions.reading or self.session.mariadb:
            return transactions.position()
        if transactions.latest:
            offset = start_of(transactions.latest)
        else:
            offset = self.shortcut.offset if self.shortcut and (self.fed or self.first) is self.first else FILE_START
        return transactions.position(self.cursor(offset))

    def cursor(self, offset: int) -> str:
        """For that offset in the file which the entries taken so far have reached."""
        return cursor_at(self.server.id, file, offset) if (file := self.fed or self.first) else ""

    def place(self) -> object:
        """Moves whenever the server does, also within a transaction or an event, or past those that it skips."""
        file = self.file
        return file and (file.number, self.offset), self.framer.lacking

    def close(self) -> None:
        self.session.close()

    def _receive(self, timeout: float) -> list[bytes] | None:
        if ended := self.framer.ended:
            if self.shortcut and not self.first:  # Its file was purged just now. The GTIDs may still be served.
                raise MysqlError(self.session.address, ended.code, ended.text)
            if start := self._way_on(ended.text):
                self.close()
                self._dial(start)
                return None
            if ended.code == DUMP_FAILED and any(words in ended.text for words in OTHER_MODE):
                cause = f"{self.session.address} doesn't send what it logged under another gtid_mode"
                raise LogUnavailable(cause, Verdict.WITHHELD)
            if ended.code == DUMP_FAILED and any(words in ended.text for words in UNSERVABLE):
                raise LogUnavailable(f"{self.session.address} no longer has the binlog after the checkpoint")
            if ended.code == DUMP_FAILED and any(words in ended.text for words in DAMAGED):
                raise CorruptLog(f"{self.session.address} can't read its own binlog")
            if "\0" in ended.text:  # An event whose status byte was damaged.
                raise CorruptLog("a packet is neither an event nor an error")
            raise MysqlError(self.session.address, ended.code, ended.text)
        size = self._read_socket(self.framer.room(BLOCK_BYTES), timeout)
        self.has_more = size > BLOCK_BYTES // 8
        if not (events := self.framer.take(size)):
            return None
        if self.withheld.stepped:
            events = self.withheld.restored(events)
        ending = heartbeat_after(events[-1]) if self.transactions.reading else []
        if are_plain(events):
            self._reach(events[-1])
            return events + ending if ending else events
        self.blocks = self._unpack(events, ending)
        return next(self.blocks)

    def _way_on(self, refusal: str) -> FileOffset | None:
        """Where the server would send from, after it has ended the dump with these words."""
        if NOT_FOUND in refusal and not self.start:
            return find_start(self.server, self.transactions.seen)
        if ANONYMOUS in refusal and (reading := self.transactions.reading):
            offset = self.withheld.step_over(reading.place)
            return (self._file_name(reading.place.file), offset) if offset else None
        return None

    def _file_name(self, number: int) -> str:
        return f"{self.server.log_end()[0].rpartition('.')[0]}.{number:06}"

    def _unpack(self, events: list[bytes], ending: list[bytes]) -> Iterator[list[bytes]]:
        """Open compressed transactions, a block at a time, and note each new file."""
        has_more, self.has_more = self.has_more, True
        rest = yield from full_blocks(self._noting_files(events), BLOCK_BYTES)
        self.has_more = has_more
        self._reach(events[-1])
        yield rest + ending

    def _noting_files(self, events: list[bytes]) -> Iterator[bytes]:
        for event in events:
            if event[4] in (ev.ROTATE, ev.FORMAT):
                self._enter_file(event)
            yield event

    def _reach(self, event: bytes) -> None:
        if self.file and event[4] != ev.ROTATE:
            self.offset = ev.HEADER.unpack_from(event)[4]
            self.file.size = max(self.file.size, self.offset)

    def _enter_file(self, event: bytes) -> None:
        if event[4] == ev.ROTATE:
            self.next_file = file_number(event[27:-4].decode())
        elif self.file and self.next_file <= self.file.number:
            raise Outage(f"{self.session.address} has begun its binlog again")
        else:
            self.file = LogFile(number=self.next_file, created=ev.HEADER.unpack_from(event)[0])
            self.first = self.first or self.file

    def _read_socket(self, room: memoryview, timeout: float) -> int:
        size = 0
        try:
            # TLS gives one record a call, and may hold decrypted bytes that `poll` can't see.
            while size < len(room):
                try:
                    count = self.socket.recv_into(room[size:])
                except (BlockingIOError, ssl.SSLWantReadError):
                    if size or not timeout or not self.poller.select(timeout):
                        break
                    timeout = 0
                    continue
                if not (count or size):
                    raise ConnectionError("the server closed the replica connection")
                size += count
                if not count or (size < LONE_COMMIT_BYTES and not isinstance(self.socket, ssl.SSLSocket)):
                    break
        except OSError as error:
            raise self.session.failure(error) from None
        if size:
            self.silence.end()
        else:
            self.silence.check()
        return size

    def _dial(self, start: FileOffset | None = None, shortcut: Shortcut | None = None) -> None:
        if not start and (place := self.transactions.start_over()):
            start = self._file_name(place.file), place.offset
        seen = self.transactions.seen
        hint = (self._file_name(shortcut.file), shortcut.offset) if shortcut else NO_HINT
        self.session = session = request_dump(self.server, start or seen, hint)
        self.start: FileOffset | None = start
        self.transactions.exact_domains = set() if start and start[1] == FILE_START else seen.certain_domains()
        self.socket: socket.socket = session.connection._sock  # type: ignore[attr-defined]
        self.socket.setblocking(False)
        self.poller = Poller()
        self.poller.register(self.socket, selectors.EVENT_READ)
        self.framer = Framer()
        self.blocks = iter(())
        self.file, self.next_file, self.offset = None, 0, 0
        self.silence = Silence(session, self.server.id)


def undecodable(error: Exception) -> CorruptLog:
    return CorruptLog(f"an event can't be decoded ({type(error).__name__})")
