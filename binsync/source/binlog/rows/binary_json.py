"""MySQL's binary JSON.

A container is its count and size, an entry (offset, length) for each key, an entry (type, offset) for each value, the
keys, and the values. Offsets take 2 bytes in a small container and 4 in a large one, and a value that fits in an
offset takes its place. Updates in place leave gaps, but keep the order. Insisting on that order is what keeps corrupt
offsets from sharing bytes, and so from multiplying the work.
"""

import base64
import functools
import struct
from collections.abc import Callable, Iterable
from typing import Any

from binsync.model.values import JSON_NULL
from binsync.source.binlog.rows import json_text, temporal
from binsync.source.binlog.rows.codegen import Program, indent
from binsync.source.binlog.rows.numbers import decimal_reader

SMALL_OBJECT, LARGE_OBJECT, SMALL_ARRAY, LARGE_ARRAY, LITERAL, INT16, UINT16, INT32, UINT32 = range(9)
INT64, UINT64, DOUBLE, STRING, OPAQUE = 9, 10, 11, 12, 15
LITERALS = (None, True, False)
NUMBERS = {type: struct.Struct("<" + field) for type, field in zip(range(INT16, DOUBLE + 1), "hHiIqQd", strict=True)}
SQL_DECIMAL, SQL_VAR_STRING = 246, 253
SQL_CLOCKS = {7: temporal.json_datetime, 10: temporal.json_date, 11: temporal.json_time, 12: temporal.json_datetime}

UNROLLED = 24  # Small containers of up to this many values get a reader without a loop.
OVERRUN_CHECK = "if end > len(data): raise ValueError('a value overruns')"
SHAPES_KEPT, SHAPE_BYTES = 1024, 1024
_shapes: dict[object, list[str]] = {}


def document(data: bytes, start: int, end: int) -> Any:
    if start == end:  # What a NOT NULL column holds when it was given no value.
        return JSON_NULL
    type, data = data[start], data[start + 1 : end]
    if type == SMALL_OBJECT and not data[1]:
        return READERS[type][data[0]](data)
    value, _ = _value(data, type, 0)
    return JSON_NULL if value is None else value


def _value(data: bytes, type: int, at: int) -> tuple[Any, int]:
    """The value that starts at `at`, and where it ends."""
    if type == STRING:
        raw, end = _string(data, at)
        return raw.decode("utf-8", "replace"), end
    if type in NUMBERS:
        return NUMBERS[type].unpack_from(data, at)[0], at + NUMBERS[type].size
    if type == LITERAL:
        return LITERALS[data[at]], at + 1
    if type == OPAQUE:
        raw, end = _string(data, at + 1)
        return _opaque(data[at], raw), end
    if type > LARGE_ARRAY:
        raise ValueError("unknown type")
    large, keyed = type in (LARGE_OBJECT, LARGE_ARRAY), type <= LARGE_OBJECT
    count, size = struct.unpack_from("<II" if large else "<HH", data, at)
    if at + size > len(data):
        raise ValueError("a container overruns")
    inside = data[at : at + size]
    if large or count > UNROLLED:
        return _container(inside, keyed, large), at + size
    return READERS[type][count](inside), at + size


def _string(data: bytes, at: int) -> tuple[bytes, int]:
    """Its length comes first, seven bits to a byte."""
    length = 0
    for shift in range(0, 35, 7):
        byte = data[at]
        length |= (byte & 127) << shift
        at += 1
        if byte < 128:
            break
    if at + length > len(data):
        raise ValueError("a string overruns")
    return data[at : at + length], at + length


def _opaque(sql_type: int, raw: bytes) -> Any:
    """A value of one of SQL's types, as MySQL prints it."""
    if sql_type == SQL_DECIMAL:
        return json_text.number(decimal_reader(raw[0], raw[1])(raw[2:]))
    if sql_type in SQL_CLOCKS:
        return SQL_CLOCKS[sql_type](struct.unpack("<q", raw)[0])
    if sql_type == SQL_VAR_STRING:
        return raw.decode("utf-8", "replace")
    return f"base64:type{sql_type}:{base64.encodebytes(raw).decode().rstrip()}"


def _container(data: bytes, keyed: bool, large: bool = False) -> Any:
    field, width = ("I", 4) if large else ("H", 2)
    (count,) = struct.unpack_from("<" + field, data)
    entries_start = 2 * width + ((width + 2) * count if keyed else 0)
    entries_end = entries_start + (1 + width) * count
    if entries_end > len(data):
        raise ValueError("entries overrun")
    keys, end = _keys(data, count, field, entries_end) if keyed else ([], entries_end)
    values = _looped(large)(data, struct.iter_unpack("<B" + field, data[entries_start:entries_end]), end)
    return dict(zip(keys, values, strict=True)) if keyed else values


def _keys(data: bytes, count: int, field: str, end: int) -> tuple[list[str], int]:
    entry, keys = struct.Struct(f"<{field}H"), []
    first = struct.calcsize(field) * 2
    for offset, length in entry.iter_unpack(data[first : first + entry.size * count]):
        if offset < end or offset + length > len(data):
            raise ValueError("a key is out of place")
        end = offset + length
        keys.append(data[offset:end].decode("utf-8", "replace"))
    return keys, end


def _element(data: bytes, type: int, offset: int, end: int, large: bool) -> tuple[Any, int]:
    """The value of an entry. `end` is where the values so far have ended; it is returned, moved on."""
    if LITERAL <= type <= (UINT32 if large else UINT16):
        return _value(offset.to_bytes(4, "little"), type, 0)[0], end
    if offset < end:
        raise ValueError("a value is out of place")
    return _value(data, type, offset)


def _learn_shape(shape: object, data: bytes, count: int) -> list[str]:
    keys, end = _keys(data, count, "H", 4 + 7 * count)
    if len(_shapes) >= SHAPES_KEPT:
        _shapes.clear()
    if end <= SHAPE_BYTES:
        _shapes[shape] = keys
    return keys


def _unrolled(count: int, keyed: bool) -> Callable[[bytes], Any]:
    """`_container` for one count, with the commonest values read in line and an object's keys remembered."""
    if not 0 < count <= UNROLLED:
        return lambda data: _container(data, keyed)
    program = Program()
    entries = ", ".join(f"type{n}, at{n}" for n in range(count))
    if keyed:
        unpack = program.unpacker(f"<4x{4 * count - 4}sHH{'BH' * count}")
        keys = "".join(f"key{n}, " for n in range(count))
        lines = [
            f"key_entries, last_key, last_length, {entries} = {unpack}(data)",
            "end = last_key + last_length",
            f"shape = key_entries, last_key, data[{4 + 7 * count}:end]",
            f"{keys}= {program.constant(_shapes)}.get(shape) or {program.constant(_learn_shape)}(shape, data, {count})",
        ]
        result = "{" + ", ".join(f"key{n}: value{n}" for n in range(count)) + "}"
    else:
        lines = [f"{entries} = {program.unpacker('<4x' + 'BH' * count)}(data)", f"end = {4 + 3 * count}"]
        result = "[" + ", ".join(f"value{n}" for n in range(count)) + "]"
    lines += [_element_code(program, f"type{n}", f"at{n}", f"value{n}") for n in range(count)]
    return program.function("data", [*lines, OVERRUN_CHECK, f"return {result}"])


@functools.cache
def _looped(large: bool) -> Callable[[bytes, Iterable[tuple[int, int]], int], list[Any]]:
    """Reads the values of any number of entries."""
    program = Program()
    each = indent([_element_code(program, "type", "at", "value", large), "values.append(value)"])
    lines = ["values = []", "for type, at in entries:", *each, OVERRUN_CHECK, "return values"]
    return program.function("data, entries, end", lines)


def _element_code(program: Program, type: str, at: str, value: str, large: bool = False) -> str:
    """A large container holds more types in the place of their offset, and those are left to `_element`."""
    small = f"""\
elif {type} == {INT16}:
    {value} = {at} if {at} < 32768 else {at} - 65536
elif {type} == {LITERAL}:
    {value} = {program.constant(LITERALS)}[{at}]
elif {type} == {INT32} and {at} >= end:
    ({value},), end = {program.unpacker("<i")}(data, {at}), {at} + 4
"""
    return f"""\
if {type} == {STRING} and {at} >= end and (length := data[{at}]) < 128:
    {at} += 1
    end = {at} + length
    {value} = data[{at}:end].decode('utf-8', 'replace')
{"" if large else small}\
elif ({type} == {SMALL_ARRAY} or {type} == {SMALL_OBJECT}) and {at} >= end and not data[{at} + 1]:
    end = {at} + data[{at} + 2] + data[{at} + 3] * 256
    {value} = {program.constant(READERS)}[{type}][data[{at}]](data[{at}:end])
elif {type} == {DOUBLE} and {at} >= end:
    ({value},), end = {program.unpacker("<d")}(data, {at}), {at} + 8
else:
    {value}, end = {program.constant(_element)}(data, {type}, {at}, end, {large})"""


def _first_read(type: int, count: int, data: bytes) -> Any:
    READERS[type][count] = _unrolled(count, keyed=type == SMALL_OBJECT)
    return READERS[type][count](data)


# For small containers of under 256 values, by type and count. Each is generated when it is first needed.
READERS: list[list[Callable[[bytes], Any]]] = [
    [functools.partial(_first_read, type, count) for count in range(256)] if type != LARGE_OBJECT else []
    for type in (SMALL_OBJECT, LARGE_OBJECT, SMALL_ARRAY)
]
