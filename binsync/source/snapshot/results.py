"""From the rows of a SELECT, in the text protocol, to the values that the binlog gives for the same rows.

PyMySQL's own framing and parsing are several times slower, and give other forms.
"""

import contextlib
import itertools
import struct
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from io import BufferedReader

from pymysql.constants import FIELD_TYPE
from pymysql.err import raise_mysql_exception

from binsync.model.json_templates import Prerender
from binsync.model.schema import Column, Kind, quote_name
from binsync.model.values import Row
from binsync.source.binlog.events import FULL_PACKET
from binsync.source.server.session import Session
from binsync.source.snapshot import text_rows

EOF, ERROR, EOF_SIZE = 254, 255, 9
BLOCK_BYTES = 64 << 10
HEADER_SIZE = 4

header = struct.Struct("<I").unpack_from  # A packet's size, and in the top byte its number.


@dataclass(frozen=True)
class Computed(Column):
    """To be read like a column of the table."""

    sql: str = ""


def select(session: Session, sql: str, columns: tuple[Column, ...]) -> list[Row]:
    """For a query that gives few rows."""
    with packets(session, sql) as blocks:
        return [*map(row_parser(columns), itertools.chain.from_iterable(blocks))]


@contextlib.contextmanager
def packets(session: Session, sql: str) -> Iterator[Iterator[list[bytes]]]:
    """The rows of a query, in blocks as they arrive. Those left unread are dropped, since a server can't be stopped."""
    connection = session.connection
    with session.errors():
        connection.query(sql, unbuffered=True)
        # PyMySQL has read the column definitions, and must not look for the rows afterwards.
        connection._result.unbuffered_active = False  # type: ignore[attr-defined]
        unread = blocks_of(connection._rfile)  # type: ignore[attr-defined]
        try:
            yield unread
        finally:
            for _ in unread:
                pass


def json_places(session: Session) -> set[int]:
    """Of the columns in `packets` that are sure to hold JSON, even after DDL. MariaDB has none: it sends any text."""
    fields = session.connection._result.fields  # type: ignore[attr-defined]
    return {place for place, field in enumerate(fields) if field.type_code == FIELD_TYPE.JSON}


def blocks_of(file: BufferedReader) -> Iterator[list[bytes]]:
    """Nothing follows the packet that ends the rows, so only a block's last can be that one."""
    while True:
        buffer, rows = file.read1(BLOCK_BYTES), list[bytes]()
        at = text_rows.cut(buffer, rows)
        if at < len(buffer) or not rows:
            rows.append(_whole_row(buffer[at:], file))
        if rows[-1][0] == ERROR:
            raise_mysql_exception(rows[-1])
        if rows[-1][0] == EOF and len(rows[-1]) < EOF_SIZE:
            yield rows[:-1]
            return
        yield rows


def _whole_row(begun: bytes, file: BufferedReader) -> bytes:
    """A row of 16 MB or more goes on until a packet that isn't full, which may be empty."""
    parts: list[bytes] = []
    while not parts or len(parts[-1]) == FULL_PACKET:
        begun = _completed(begun, HEADER_SIZE, file)
        parts.append(_completed(begun[HEADER_SIZE:], header(begun)[0] & FULL_PACKET, file))
        begun = b""
    return b"".join(parts)


def _completed(begun: bytes, size: int, file: BufferedReader) -> bytes:
    data = begun + file.read(max(0, size - len(begun)))
    if len(data) < size:
        raise ConnectionError("the connection was lost during a query")
    return data


def selected(column: Column, row: str = "") -> str:
    """SQL that gives the column with nothing rounded or padded. In a trigger, `row` is "NEW." or "OLD."."""
    if isinstance(column, Computed):
        return column.sql
    name = row + quote_name(column.name)
    if column.kind in (Kind.FLOAT, Kind.DOUBLE):
        return f"{name} * 1e0"
    if column.kind in (Kind.BIT, Kind.YEAR) or (column.kind is Kind.DECIMAL and column.unsigned):
        return f"{name} + 0"
    return name


def zone_inputs(columns: Iterable[Column]) -> list[str]:
    """To select last. With them the server computes a virtual column, where an index would give the writer's value."""
    return [quote_name(name) for column in columns if column.zoned for name in column.zoned.inputs]


def row_parser(
    columns: tuple[Column, ...], prerender: Prerender | None = None, valid_json: Container[int] = ()
) -> Callable[[bytes], Row]:
    """Reads a row that starts with `selected` of each column. Only one thread may use it."""
    return text_rows.RowParser(columns, prerender, valid_json).parse
