"""How each kind of column is read from a row image. `images` reads the usual kinds itself."""

from collections.abc import Callable
from operator import methodcaller
from typing import Any, NamedTuple

from binsync.model.schema import Column, Kind
from binsync.source.binlog.rows import charsets, geometry, json_text, mariadb_types, numbers
from binsync.source.binlog.rows.layout import Stored, Type

UTF8, SIGNED, UNSIGNED, DECIMAL, DATETIME, TIMESTAMP, DATE, TIME, LABEL, DOUBLE, JSON, BYTES, CONVERTED = range(13)
CODES = {
    Kind.DECIMAL: DECIMAL,
    Kind.DOUBLE: DOUBLE,
    Kind.DATE: DATE,
    Kind.DATETIME: DATETIME,
    Kind.TIMESTAMP: TIMESTAMP,
    Kind.TIME: TIME,
}

Convert = Callable[[bytes], Any]


class Format(NamedTuple):
    code: int
    convert: Convert = bytes  # For CONVERTED: from the value's bytes.


def column_format(stored: Stored) -> Format:
    column = stored.column
    charsets.require_decodable(column)
    if not stored.length_width:
        return _fixed(column)
    if stored.type is Type.JSON:
        return Format(JSON)
    convert = _converter(stored)
    if stored.type in (Type.BLOB_COMPRESSED, Type.VARCHAR_COMPRESSED):
        return Format(CONVERTED, lambda raw: convert(mariadb_types.inflate(raw)))
    return Format(BYTES if convert is bytes else UTF8 if convert is charsets.utf8 else CONVERTED, convert)


def _fixed(column: Column) -> Format:
    match column.kind:
        case Kind.INTEGER:
            return Format(UNSIGNED if column.unsigned else SIGNED)
        case Kind.BIT:
            return Format(CONVERTED, int.from_bytes)
        case Kind.YEAR:
            return Format(CONVERTED, lambda raw: raw[0] and raw[0] + 1900)
        case Kind.FLOAT:
            return Format(CONVERTED, numbers.single)
        case Kind.ENUM:
            return Format(LABEL)
        case Kind.SET:
            members = tuple((1 << bit, label) for bit, label in enumerate(column.labels) if label)
            return Format(CONVERTED, lambda raw: _members(members, int.from_bytes(raw, "little")))
    return Format(CODES[column.kind])


def _members(members: tuple[tuple[int, str], ...], bits: int) -> list[str]:
    return [label for bit, label in members if bits & bit]


def _converter(stored: Stored) -> Convert:
    """The binlog drops a BINARY's trailing zeros."""
    column = stored.column
    text: Convert = charsets.text_decoder(column.collation) or bytes
    match column.kind:
        case Kind.JSON:
            return json_text.parse if text is charsets.utf8 else lambda raw: json_text.parse(text(raw).encode())
        case Kind.GEOMETRY:
            return geometry.geojson
        case Kind.VECTOR:
            return numbers.vector
        case Kind.BINARY:
            return methodcaller("ljust", column.size, b"\0") if stored.type is Type.STRING else bytes
    if printed := mariadb_types.PRINTED_TYPES.get(column.sql_type):
        return lambda raw: printed.text(raw.ljust(printed.width, b"\0"))
    return text
