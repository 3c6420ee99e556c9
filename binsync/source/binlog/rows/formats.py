"""The code that reads each kind of column from a row image."""

from binsync.model.schema import Column, Kind
from binsync.source.binlog.rows import binary_json, charsets, geometry, json_text, mariadb_types, numbers, temporal
from binsync.source.binlog.rows.codegen import Fixed, Program, Sized
from binsync.source.binlog.rows.layout import Stored, Type

RAW = "data[start:at]"


def column_format(program: Program, stored: Stored) -> Fixed | Sized:
    charsets.require_decodable(stored.column)
    if stored.length_width:
        return Sized(stored.length_width, _sized(program, stored))
    return _fixed(program, stored.column, stored.width)


def _fixed(program: Program, column: Column, width: int) -> Fixed:
    match column.kind:
        case Kind.INTEGER:
            return numbers.integer(width, column.unsigned)
        case Kind.BIT:
            return Fixed(">", numbers.FIELDS[width], numbers.big_endian(width))
        case Kind.YEAR:
            return Fixed("", "B", "($0 and $0 + 1900)")
        case Kind.DECIMAL:
            return numbers.decimal(program, column.size, column.scale)
        case Kind.FLOAT:
            return Fixed("<", "f", f"{program.constant(numbers.shortest_float)}($0)")
        case Kind.DOUBLE:
            return Fixed("<", "d")
        case Kind.DATE:
            return temporal.date_format(program)
        case Kind.DATETIME:
            return temporal.datetime_format(program, column.scale)
        case Kind.TIMESTAMP:
            return temporal.timestamp_format(program, column.scale)
        case Kind.TIME:
            return temporal.time_format(program, column.scale)
    code = numbers.integer(width, unsigned=True)
    if column.kind is Kind.ENUM:
        return Fixed(code.order, code.fields, f"{program.constant(('', *column.labels))}[{code.expression}]")
    members = program.constant(tuple((1 << bit, label) for bit, label in enumerate(column.labels) if label))
    return Fixed(code.order, code.fields, f"{program.constant(_members)}({members}, {code.expression})")


def _members(members: tuple[tuple[int, str], ...], bits: int) -> list[str]:
    return [label for bit, label in members if bits & bit]


def _sized(program: Program, stored: Stored) -> str:
    column, raw = stored.column, RAW
    if stored.type in (Type.BLOB_COMPRESSED, Type.VARCHAR_COMPRESSED):
        raw = f"{program.constant(mariadb_types.inflate)}({raw})"
    match column.kind:
        case Kind.JSON if stored.type is Type.JSON:
            return f"{program.constant(binary_json.document)}(data, start, at)"
        case Kind.JSON:
            utf8 = (
                raw
                if charsets.charset(column.collation) in charsets.UTF8
                else f"{_text(program, column, raw)}.encode()"
            )
            return f"{program.constant(json_text.parse)}({utf8})"
        case Kind.GEOMETRY:
            return f"{program.constant(geometry.geojson)}({raw})"
        case Kind.VECTOR:
            return f"{program.constant(numbers.vector)}({raw})"
        case Kind.BINARY:
            return _padded(raw, column.size) if stored.type is Type.STRING else raw
    if printed := mariadb_types.PRINTED_TYPES.get(column.sql_type):
        return f"{program.constant(printed.text)}({_padded(raw, printed.width)})"
    return _text(program, column, raw)


def _padded(raw: str, width: int) -> str:
    """The binlog drops a BINARY's trailing zeros."""
    return f"{raw}.ljust({width}, b'\\0')"


def _text(program: Program, column: Column, raw: str) -> str:
    if charsets.charset(column.collation) in charsets.UTF8:
        return f"{raw}.decode('utf-8', 'replace')"  # MariaDB admits surrogates, which orjson doesn't.
    return f"{program.constant(charsets.text_decoder(column.collation))}({raw})"
