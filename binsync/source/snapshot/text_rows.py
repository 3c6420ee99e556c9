"""The rows of the text protocol: cutting packets out of a buffer, and values out of a packet. Compiled."""

from collections.abc import Callable, Container, Sequence
from typing import Any

import orjson

from binsync.model.json_templates import Prerender
from binsync.model.schema import Column, Kind
from binsync.model.values import InvalidDate, Row
from binsync.source.binlog.rows import geometry, json_buffer, json_text, numbers, slices, templates, temporal
from binsync.source.binlog.rows.layout import ByteReader
from binsync.source.binlog.rows.memo import DAYS_KEPT, Memo

NULL_MARK, TWO_BYTES = 251, 252  # In the place of a length.
SHORT_NUMBER = 18  # So many digits fit in 64 bits.
DATE_SIZE = len("YYYY-MM-DD")


def _date(raw: bytes) -> str:
    return raw.decode() if _is_date(raw, 0, len(raw)) else InvalidDate(raw.decode())


def _members(raw: bytes) -> list[str]:
    """An empty label can't be told from none, so the binlog's decoder drops it too."""
    return [label for label in raw.decode("utf-8", "replace").split(",") if label]


TEXT, INTEGER, DECIMAL, DATETIME, TIMESTAMP, CONVERTED = range(6)
CODES = {
    Kind.INTEGER: INTEGER,
    Kind.BIT: INTEGER,
    Kind.YEAR: INTEGER,
    Kind.DECIMAL: DECIMAL,
    Kind.DATETIME: DATETIME,
    Kind.TIMESTAMP: TIMESTAMP,
}
CONVERTERS: dict[Kind, Callable[[bytes], Any]] = {
    Kind.FLOAT: lambda raw: numbers.shortest_float(float(raw)),
    Kind.DOUBLE: float,
    Kind.BINARY: bytes,
    Kind.SET: _members,
    Kind.DATE: Memo[bytes, str](_date, DAYS_KEPT).__getitem__,
    Kind.JSON: json_text.parse,
    Kind.GEOMETRY: geometry.geojson,
    Kind.VECTOR: numbers.vector,
}


def cut(buffer: bytes, packets: list[bytes]) -> int:
    """Appends the payload of each whole packet, and returns where the rest begins."""
    at, end = 0, len(buffer)
    while at + 4 <= end:
        following = at + 4 + (buffer[at] | buffer[at + 1] << 8 | buffer[at + 2] << 16)
        if following > end:
            break
        packets.append(slices.piece(buffer, at + 4, following))
        at = following
    return at


class TextCell(templates.Cell):
    """DDL may have changed the column's type. It raises ValueError sooner than write what isn't JSON."""

    def __init__(self, column: Column, is_valued: bool, is_valid_json: bool) -> None:
        self.code = CONVERTED if column.kind in CONVERTERS else CODES.get(column.kind, TEXT)
        self.convert: Any = CONVERTERS.get(column.kind)
        self.is_valued, self.is_number = is_valued, self.code in (INTEGER, DECIMAL)
        self.is_valid_json = is_valid_json and column.kind is Kind.JSON
        self.start = self.end = 0

    def value(self, out: json_buffer.JsonBuffer, data: bytes) -> Any:
        code, at, end = self.code, self.start, self.end
        if code == DECIMAL:
            _require_number(data, at, end)
        if code in (TEXT, DECIMAL):
            return data[at:end].decode("utf-8", "replace")
        if code == INTEGER:
            return _integer(data, at, end)
        if code == CONVERTED:
            return self.convert(slices.piece(data, at, end))
        return out.text() if self.write_moment(out, data) else InvalidDate(out.text())

    def write(self, out: json_buffer.JsonBuffer, data: bytes) -> None:
        code, at, end = self.code, self.start, self.end
        if code == TEXT:
            out.string(data, at, end)
        elif code == DECIMAL:
            _require_number(data, at, end)
            out.extend(data, at, end)
        elif code in (DATETIME, TIMESTAMP):
            start = out.size
            out.byte(ord('"'))
            out.end_moment(start, self.write_moment(out, data))
        elif not (self.is_valid_json and _write_json(out, data, at, end)):
            out.value(self.value(out, data))

    def write_moment(self, out: json_buffer.JsonBuffer, data: bytes) -> bool:
        """Returns whether it is valid."""
        at, date_end = self.start, min(self.start + DATE_SIZE, self.end)
        if not slices.is_plain(data, at, self.end):
            raise ValueError("not a date")
        out.extend(data, at, date_end)
        if date_end < self.end:
            out.byte(ord("T"))
            out.extend(data, date_end + 1, self.end)
        if self.code == TIMESTAMP:
            out.byte(ord("Z"))
        return _is_date(data, at, date_end)


class RowParser:
    def __init__(self, columns: Sequence[Column], prerender: Prerender | None, valid_json: Container[int]) -> None:
        self.cells = [
            TextCell(column, not prerender or column.name in prerender.values, place in valid_json)
            for place, column in enumerate(columns)
        ]
        named = {column.name: cell for column, cell in zip(columns, self.cells, strict=True)}
        self.written = [
            templates.Template(template, [named[name] for name in template.columns])
            for template in (prerender.templates if prerender else ())
        ]
        self.out = json_buffer.JsonBuffer()

    def parse(self, data: bytes) -> Row:
        place, end, self.out.size = 0, 0, 0
        values: list[Any] = [...] * (len(self.cells) + len(self.written) + 1 if self.written else len(self.cells))
        for cell in self.cells:
            length, at = data[end], end + 1
            if length == NULL_MARK:
                end, cell.end, values[place] = at, 0, None
            else:
                if length == TWO_BYTES:
                    length, at = numbers.little_endian(data, at, 2), at + 2
                elif length > NULL_MARK:
                    reader = ByteReader(data, end)
                    length, at = min(reader.packed(), len(data)), reader.at
                if length > len(data) - at:
                    raise ValueError("a value overruns its row")
                cell.start, end = at, at + length
                cell.end = end
                if cell.is_valued:
                    values[place] = cell.value(self.out, data)
            place += 1
        for template in self.written:
            values[place] = template.filled(self.out, data)
            place += 1
        return tuple(values)


def _is_date(data: bytes, at: int, end: int) -> bool:
    if end - at != DATE_SIZE or not data[at + 4] == data[at + 7] == ord("-"):
        return False
    return temporal.is_date(_digits(data, at, at + 4), _digits(data, at + 5, at + 7), _digits(data, at + 8, end))


def _write_json(out: json_buffer.JsonBuffer, data: bytes, at: int, end: int) -> bool:
    """Unless it must be parsed to give the same JSON as its value does."""
    if not 0 < end - at <= slices.LOOPED:
        return False
    text = slices.piece(data, at, end)
    return not numbers.may_be_inexact(text) and out.add_compacted(text)


def _require_number(data: bytes, at: int, end: int) -> None:
    """orjson judges all but short and plain ones."""
    first = at + (at < end and data[at] == ord("-"))
    point = first
    while point < end and data[point] != ord("."):
        point += 1
    is_padded = point - first > 1 and data[first] == ord("0")
    is_plain = (
        not is_padded and _digits(data, first, point) >= 0 and (point == end or _digits(data, point + 1, end) >= 0)
    )
    if not is_plain and type(orjson.loads(data[at:end])) not in (int, float):
        raise ValueError("not a number")


def _integer(data: bytes, at: int, end: int) -> int:
    number = _digits(data, at, end)
    return number if number >= 0 else int(data[at:end])


def _digits(data: bytes, at: int, end: int) -> int:
    """Their number; or -1 if there are none, too many, or anything else among them."""
    if not at < end <= min(at + SHORT_NUMBER, len(data)):
        return -1
    number = 0
    for index in range(at, end):
        digit = data[index] - 48
        if not 0 <= digit <= 9:
            return -1
        number = number * 10 + digit
    return number
