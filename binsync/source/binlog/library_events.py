"""Rare events, as mysql-replication parses them.

Its classes expect its own reader and connection. Here they get an event's bytes, and their errors become CorruptLog.
"""

import functools
from typing import Any, NamedTuple

from pymysql.protocol import MysqlPacket
from pymysqlreplication.constants import STATUS_VAR_KEY as KEY
from pymysqlreplication.event import MariadbGtidListEvent, QueryEvent, XAPrepareEvent
from pymysqlreplication.exceptions import StatusVariableMismatch
from pymysqlreplication.packet import BinLogPacketWrapper

from binsync.errors import CorruptLog

HEADER_SIZE = 19
CONTEXT_AT = 27  # In a Query event: past the thread and the duration, which differ from one statement to the next.
STATUS_AT = 13  # In its body.
# The library reads no value for these, and would take the value's bytes for further keys.
UNSIZED = KEY.Q_CATALOG_CODE, KEY.Q_MASTER_DATA_WRITTEN_CODE, KEY.Q_COMMIT_TS, KEY.Q_COMMIT_TS2

Xid = tuple[bytes, bytes, int]


class Context(NamedTuple):
    """What a Query event says of the session that ran its statement."""

    database: str
    collation_id: int
    sql_mode: int
    databases: frozenset[str] | None


class NoConnection:
    """All that these events ask of the library's connection."""

    charset = "utf8"

    def _get_dbms(self) -> str:
        return ""


class TolerantQuery(QueryEvent):  # type: ignore[misc]
    """As a server does, it skips the status variables from the first unknown one on: their sizes are not logged."""

    sql_mode = character_set_client = 0
    mts_accessed_db_names: tuple[bytes, ...] = ()

    def _read_status_vars_value_for_key(self, key: int) -> None:
        try:
            if key not in UNSIZED:
                super()._read_status_vars_value_for_key(key)
                return
        except StatusVariableMismatch:
            pass
        self.packet.advance(STATUS_AT + self.status_vars_length - self.packet.read_bytes)


def parsed(kind: Any, body: bytes) -> Any:
    connection = NoConnection()
    packet = BinLogPacketWrapper(
        MysqlPacket(bytes(1 + HEADER_SIZE) + body, connection.charset),  # A status byte precedes the header.
        table_map={},
        ctl_connection=connection,
        mysql_version=(0, 0, 0),
        use_checksum=False,
        allowed_events=(),  # Or it would choose the class itself.
        only_tables=None,
        ignored_tables=None,
        only_schemas=None,
        ignored_schemas=None,
        freeze_schema=False,
        ignore_decode_errors=False,
        verify_checksum=False,
        optional_meta_data=False,
        enable_logging=False,
    )
    try:
        return kind(packet, len(body), {}, connection)
    except Exception:  # Reading past the end raises AssertionError or a bare Exception, which may quote the data.
        raise CorruptLog("an event's fields don't fit its size") from None


@functools.lru_cache(maxsize=1024)
def query_context(fields: bytes) -> Context:
    """From CONTEXT_AT up to the text, which the library would decode as UTF-8 whatever its character set.

    An application's SAVEPOINT, COMMIT and XA statements repeat these bytes, so few of them are parsed.
    """
    query = parsed(TolerantQuery, bytes(CONTEXT_AT - HEADER_SIZE) + fields)
    databases = frozenset(name.decode() for name in query.mts_accessed_db_names)
    return Context(query.schema.decode(), query.character_set_client, query.sql_mode, databases or None)


def xa_prepare(body: bytes) -> tuple[Xid, bool]:
    prepare = parsed(XAPrepareEvent, body)
    return (prepare.xid_gtrid, prepare.xid_bqual, prepare.xid_format_id), prepare.one_phase


def gtid_list(body: bytes) -> list[tuple[int, int, int]]:
    """Domains, servers and numbers."""
    without_flags = body[:3] + bytes([body[3] & 0x0F]) + body[4:]  # The library takes them for part of the count.
    listed = parsed(MariadbGtidListEvent, without_flags).gtid_list
    return [(each.domain_id, each.server_id, each.gtid_seq_no) for each in listed]
