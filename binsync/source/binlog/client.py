"""A replica connection: the server's binlog from a position on, a block at a time."""

import itertools
import secrets
import selectors
import socket
import ssl
import struct
from collections.abc import Container, Iterator

from pymysql.constants import COMMAND

from binsync.errors import CorruptLog, Outage
from binsync.model.checkpoint import LogFile, Position
from binsync.source.binlog import events as ev
from binsync.source.binlog.framing import Framer, are_plain
from binsync.source.binlog.grouping import Entry
from binsync.source.binlog.log_reading import heartbeat_after
from binsync.source.binlog.payloads import full_blocks
from binsync.source.binlog.transactions import ReadAgain, Transactions
from binsync.source.binlog.withheld import Withheld
from binsync.source.protocol import LogUnavailable, Verdict
from binsync.source.server.gtid import GtidSet
from binsync.source.server.places import FILE_START, file_number
from binsync.source.server.seeking import Silence
from binsync.source.server.server import SILENCE_SECONDS, Server, identify
from binsync.source.server.session import MysqlError, Session

BLOCK_BYTES = 256 << 10
LONE_COMMIT_BYTES = 4 << 10  # After so short a read, another would find nothing, and only delay the delete.
HEARTBEAT_SECONDS = 1
THROUGH_GTID = 4
OPENING_EVENTS = 4  # A made-up rotation, the description, MariaDB's mark of encryption, and the earlier GTIDs.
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
FileOffset = tuple[str, int]  # A binlog file's name, and an offset in it.


class Binlog:
    def __init__(self, server: Server, start: Position) -> None:
        self.server = server
        self.transactions, self.withheld = Transactions(start), Withheld(server.session)
        self.file: LogFile | None
        self.first: LogFile | None = None
        self.has_more = False
        self.blocks: Iterator[list[bytes]]
        self._dial()

    def read(self, timeout: float) -> list[Entry]:
        """The next entries; none if the time ran out, or if what came finished no transaction."""
        transactions = self.transactions
        try:
            if events := next(self.blocks, None) or self._receive(timeout):
                transactions.feed(events)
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

    def place(self) -> object:
        """Moves whenever the server does, also within a transaction or an event, or past those that it skips."""
        file = self.file
        return file and (file.number, self.offset), self.framer.lacking

    def close(self) -> None:
        self.session.close()

    def _receive(self, timeout: float) -> list[bytes] | None:
        if ended := self.framer.ended:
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

    def _dial(self, start: FileOffset | None = None) -> None:
        if not start and (place := self.transactions.start_over()):
            start = self._file_name(place.file), place.offset
        seen = self.transactions.seen
        self.session = session = request_dump(self.server, start or seen)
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


def request_dump(server: Server, after: GtidSet | FileOffset) -> Session:
    """A new connection, on which the server sends what follows these transactions, or this place."""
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
        gtids = after.packed()
        command = COMMAND.COM_BINLOG_DUMP_GTID
        request = struct.pack("<HIIQI", THROUGH_GTID, server_id, 0, 4, len(gtids)) + gtids
    with session.errors():
        session.connection._execute_command(command, request)
    return session
