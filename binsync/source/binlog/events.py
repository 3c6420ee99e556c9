"""The binlog's events, other than table maps and rows.

An event is bytes: a header of 19 (time, type, server, size, end offset, flags), a body, and 4 for the checksum.
Where the server wrote no checksum, 4 bytes of padding stand in, so that nothing else needs to know.
"""

import functools
import io
import re
import struct
import uuid
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import zstandard
from pymysqlreplication.constants import BINLOG

from binsync.errors import CorruptLog
from binsync.source.binlog import gtid_runs, library_events
from binsync.source.binlog.rows.events import (
    DELETE,
    DELETE_V1,
    IMAGES,
    UPDATE,
    UPDATE_V1,
    WRITE,
    WRITE_V1,
    parse_header,
)
from binsync.source.server.gtid import GtidSet, Span
from binsync.source.server.places import OFFSET_BITS, WRAP, Place

HEADER = struct.Struct("<IBIIIH")
BODY = slice(HEADER.size, -4)
PADDING = bytes(4)
IGNORABLE_FLAG, MADE_UP_FLAG = 0x80, 0x20
LARGEST_EVENT = 1 << 30  # max_allowed_packet can't be set higher.
FULL_PACKET = 0xFFFFFF  # A packet of this size continues in the next.

QUERY: int = BINLOG.QUERY_EVENT
ROTATE: int = BINLOG.ROTATE_EVENT
FORMAT: int = BINLOG.FORMAT_DESCRIPTION_EVENT
XID: int = BINLOG.XID_EVENT
LOAD_DATA: int = BINLOG.EXECUTE_LOAD_QUERY_EVENT
TABLE_MAP: int = BINLOG.TABLE_MAP_EVENT
INCIDENT: int = BINLOG.INCIDENT_EVENT
GTID: int = BINLOG.GTID_LOG_EVENT
ANONYMOUS_GTID: int = BINLOG.ANONYMOUS_GTID_LOG_EVENT
PREVIOUS_GTIDS: int = BINLOG.PREVIOUS_GTIDS_LOG_EVENT
STOP: int = BINLOG.STOP_EVENT
START_ENCRYPTION: int = BINLOG.MARIADB_START_ENCRYPTION_EVENT
XA_PREPARE: int = BINLOG.XA_PREPARE_EVENT
MARIADB_GTID: int = BINLOG.MARIADB_GTID_EVENT
GTID_LIST: int = BINLOG.MARIADB_GTID_GTID_LIST_EVENT
# mysql-replication has no names for the rest.
TRANSACTION_CONTEXT, VIEW_CHANGE, PAYLOAD, HEARTBEAT_V2, TAGGED_GTID = 36, 37, 40, 41, 42
COMPRESSED_QUERY = 165
PLACED = 255  # Ours: the event that opens a transaction, behind its time and a `place_mark`.
# MariaDB's, and what each unpacks to.
COMPRESSED_ROWS = {166: WRITE_V1, 167: UPDATE_V1, 168: DELETE_V1, 169: WRITE, 170: UPDATE, 171: DELETE}

ROWS = frozenset(IMAGES)
HEARTBEAT: int = BINLOG.HEARTBEAT_LOG_EVENT
HEARTBEATS = frozenset({HEARTBEAT, HEARTBEAT_V2})
GTIDS = frozenset({GTID, TAGGED_GTID, MARIADB_GTID})
# These say nothing about rows, or only prepare a statement that follows them.
HARMLESS = frozenset(
    {
        *(ROTATE, FORMAT, STOP, *HEARTBEATS, PREVIOUS_GTIDS, START_ENCRYPTION),
        *(BINLOG.IGNORABLE_LOG_EVENT, BINLOG.ROWS_QUERY_LOG_EVENT, TRANSACTION_CONTEXT, VIEW_CHANGE),
        *(BINLOG.INTVAR_EVENT, BINLOG.RAND_EVENT, BINLOG.USER_VAR_EVENT),
        *(BINLOG.BEGIN_LOAD_QUERY_EVENT, BINLOG.APPEND_BLOCK_EVENT, BINLOG.DELETE_FILE_EVENT),
        *(BINLOG.MARIADB_ANNOTATE_ROWS_EVENT, BINLOG.MARIADB_BINLOG_CHECKPOINT_EVENT),
    }
)
DECODING_ERRORS = (struct.error, LookupError, ValueError, OverflowError, zlib.error, zstandard.ZstdError)

MARIADB_STANDALONE, MARIADB_PREPARED_XA = 1, 64
TABLE_ID_AND_FLAGS = 8  # Of a table map's body. These change while the layout doesn't.
ROWS_FLAGS_AT, NO_FOREIGN_KEY_CHECKS, SQL_FOREIGN_KEYS = 25, 1 << 1, 1 << 4
ANSI_QUOTES, NO_BACKSLASH_ESCAPES = 1 << 2, 1 << 20
XID_TEXT = re.compile(rb"X'([0-9a-f]*)',\s*X'([0-9a-f]*)',\s*(-?\d+)", re.IGNORECASE)

# Began, duration, and the sizes that place the text. The duration is signed: mysql-replication reads it unsigned.
query_fields = struct.Struct("<I19xiB2xH").unpack_from
gtid_fields = struct.Struct("<20x16sq").unpack_from
PLACE_MARK = struct.Struct("<B16sQ")
PLACED_AT = 4 + PLACE_MARK.size
mariadb_gtid_fields = struct.Struct("<5xI10xQI").unpack_from

Xid = library_events.Xid


@dataclass(frozen=True)
class Statement:
    text: bytes
    database: str
    collation_id: int  # The client's, in whose character set the text is.
    sql_mode: int
    seconds: tuple[int, int] = (0, 0)  # When it began, and when it ended on this server.
    databases: frozenset[str] | None = None  # Those that it changed. Only MySQL lists them, and 16 at most.


def statement(event: bytes) -> Statement:
    began, duration, name_size, status_size = query_fields(event)
    text_at = 33 + status_size + name_size
    context = event[library_events.CONTEXT_AT : text_at]
    database, collation_id, sql_mode, databases = library_events.query_context(context)
    text = inflate(event[text_at:-4]) if event[4] == COMPRESSED_QUERY else event[text_at:-4]
    return Statement(text, database, collation_id, sql_mode, (began, began + duration), databases)


def gtid_spans(events: Sequence[bytes]) -> list[tuple[str, Span]]:
    """The GTIDs of these events, with each run of consecutive numbers as one span.

    Of MariaDB's, each origin's highest and last; the last ones come in the log's order.
    """
    if events and events[-1][4] == PLACED:
        return [place_of(events[-1]).member()]
    spans: list[tuple[str, Span]] = []
    others: dict[tuple[str, int], int] = {}
    lasts: dict[str, int] = {}
    for event, last_event in gtid_runs.runs(events):
        if event[4] == GTID:
            server, number = gtid_fields(event)
            spans.append((uuid_text(server), (number, gtid_fields(last_event)[1])))
        elif event[4] == MARIADB_GTID:
            server_id, number, domain = mariadb_gtid_fields(event)
            name = f"{domain}-{server_id}"
            if (before := lasts.pop(name, 0)) > number:
                others[name, 1] = max(before, others.get((name, 1), 0))
            lasts[name] = mariadb_gtid_fields(last_event)[1]
        else:
            name, number = tagged_gtid(event)
            others[name, number] = number
    if others or lasts:
        spans += [(name, (first, last)) for (name, first), last in others.items()]
        spans += [(name, (1, last)) for name, last in lasts.items()]
    return spans


def gtid_of(opening: bytes) -> GtidSet:
    """The set of the one transaction that this event opens."""
    return GtidSet().plus(gtid_spans([opening]))


def listed_spans(event: bytes) -> list[tuple[str, Span]]:
    """What MariaDB had logged before a file began. In each domain, the last that it logged comes last."""
    return [(f"{domain}-{server}", (1, number)) for domain, server, number in library_events.gtid_list(event[BODY])]


def earlier_spans(event: bytes) -> list[tuple[str, Span]]:
    """The same for either server. MySQL's has the form that `GtidSet.encode` writes.

    mysql-replication knows no tags, and gives the rest only as text for display.
    """
    if event[4] == GTID_LIST:
        return listed_spans(event)
    body, spans = io.BytesIO(event[BODY]), []
    (count,) = struct.unpack("<Q", body.read(8))
    tagged = count >> 56
    for _ in range(count >> 8 & (1 << 48) - 1 if tagged else count):
        server = str(uuid.UUID(bytes=body.read(16)))
        tag = body.read(body.read(1)[0] >> 1).decode() if tagged else ""
        for _ in range(*struct.unpack("<Q", body.read(8))):
            first, end = struct.unpack("<QQ", body.read(16))
            spans.append((f"{server}:{tag}" if tag else server, (first, end - 1)))
    return spans


def place_mark(place: Place) -> bytes:
    """For events that start at this place, or less than 4 GB after it."""
    return PLACE_MARK.pack(PLACED, uuid.UUID(place.server).bytes, (place.file << OFFSET_BITS) + place.offset)


def place_of(placed: bytes) -> Place:
    _, server, base = PLACE_MARK.unpack_from(placed, 4)
    _, _, _, size, end, _ = HEADER.unpack_from(placed, PLACED_AT)
    file, offset = divmod(base + (end - size - base) % WRAP, 1 << OFFSET_BITS)
    return Place(uuid_text(server), file, offset, is_through=True)


def as_logged(opening: bytes) -> bytes:
    return opening[PLACED_AT:] if opening[4] == PLACED else opening


def gtid_text(event: bytes) -> str:
    """Or the place, of a transaction that has no GTID."""
    if event[4] == PLACED:
        logged = as_logged(event)
        return str(place_of(event)) if logged[4] == ANONYMOUS_GTID else gtid_text(logged)
    if event[4] == GTID:
        server, number = gtid_fields(event)
        return f"{uuid_text(server)}:{number}"
    if event[4] == MARIADB_GTID:
        server_id, number, domain = mariadb_gtid_fields(event)
        return f"{domain}-{server_id}-{number}"
    origin, number = tagged_gtid(event)
    return f"{origin}:{number}"


@functools.lru_cache(maxsize=64)
def uuid_text(server: bytes) -> str:
    return str(uuid.UUID(bytes=server))


def tagged_gtid(event: bytes) -> tuple[str, int]:
    """MySQL's serialization format: numbered fields, and integers whose size is the count of trailing one bits."""
    body = io.BytesIO(event[BODY])

    def integer() -> int:
        first = body.read(1)
        size = (~first[0] & (first[0] + 1)).bit_length()
        rest = body.read(size - 1)
        return int.from_bytes(rest, "little") if size == 9 else int.from_bytes(first + rest, "little") >> size

    def field(number: int) -> int:
        if integer() != number:
            raise CorruptLog("a tagged GTID's fields are not in the known order")
        return integer()

    for _ in ("version", "size", "last field that must be understood"):
        integer()
    field(0)
    server = uuid.UUID(bytes=bytes([field(1), *(integer() for _ in range(15))]))
    number = field(2) >> 1  # The lowest bit is the sign.
    tag = body.read(field(3)).decode().lower()
    return (f"{server}:{tag}" if tag else str(server)), number


def prepared_xid(event: bytes) -> tuple[Xid, bool]:
    """The XID, and whether this is a commit in one phase."""
    return library_events.xa_prepare(event[BODY])


def named_xid(text: bytes) -> Xid:
    found = XID_TEXT.search(text)
    if not found:
        raise CorruptLog("an XA statement names no transaction")
    form = int(found[3]) & 0xFFFFFFFF  # As a prepare event holds it.
    return bytes.fromhex(found[1].decode()), bytes.fromhex(found[2].decode()), form


def inflate_rows(event: bytes) -> bytes:
    """MariaDB compresses only what follows the event's header."""
    kind = COMPRESSED_ROWS[event[4]]
    at = parse_header(event, kind).start
    return event[:4] + bytes([kind]) + event[5:at] + inflate(event[at:-4]) + PADDING


def inflate(data: bytes) -> bytes:
    """MariaDB's form: a byte that says how wide the size is, the size, and a zlib stream."""
    start = 1 + (data[0] & 7)
    size = int.from_bytes(data[1:start], "big")
    stream = zlib.decompressobj()
    plain = stream.decompress(data[start:], min(size, LARGEST_EVENT) + 1)
    if len(plain) != size or not stream.eof:
        raise CorruptLog("a compressed event doesn't have the size that it states")
    return plain


def hides_cascades(rows_event: bytes, mariadb: bool) -> bool:
    """Without foreign_key_checks there are none. From 9.6 MySQL logs them; but not for events from an older primary."""
    return not rows_event[ROWS_FLAGS_AT] & (NO_FOREIGN_KEY_CHECKS | (0 if mariadb else SQL_FOREIGN_KEYS))
