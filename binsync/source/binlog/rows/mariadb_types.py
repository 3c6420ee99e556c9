"""MariaDB's own types. Its table maps show JSON as text, and UUID, INET4 and INET6 as BINARY."""

import ipaddress
import itertools
import struct
import uuid
import zlib
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from binsync.model.schema import Column, Kind
from binsync.source.binlog.rows.layout import Type

PRINTED_COLLATION = "ascii_general_ci"
MAX_INFLATED = 1 << 30  # The largest packet, and so the largest value.


class Printed(NamedTuple):
    """A type that is stored in `width` bytes, and shown as text of at most `size`."""

    width: int
    size: int
    text: Callable[[bytes], str]


def _inet4(raw: bytes) -> str:
    return str(ipaddress.IPv4Address(raw))


def _inet6(raw: bytes) -> str:
    """As MariaDB prints it: unlike RFC 5952, it shortens even a single zero group."""
    groups = struct.unpack(">8H", raw)
    if not any(groups[:5]) and (groups[5] == 0xFFFF or (not groups[5] and groups[6])):
        return ("::ffff:" if groups[5] else "::") + _inet4(raw[12:])
    texts = [f"{group:x}" for group in groups]
    gaps = [list(run) for zero, run in itertools.groupby(range(8), lambda index: not groups[index]) if zero]
    if not gaps:
        return ":".join(texts)
    gap = max(gaps, key=len)
    return ":".join(texts[: gap[0]]) + "::" + ":".join(texts[gap[-1] + 1 :])


PRINTED_TYPES = {
    "uuid": Printed(16, 36, lambda raw: str(uuid.UUID(bytes=raw))),
    "inet4": Printed(4, 15, _inet4),
    "inet6": Printed(16, 39, _inet6),
}


def as_declared(logged: Column, type: Type, today: Column) -> Column:
    """The column with the catalog's type, if that is stored the way the map says."""
    if today.kind is Kind.JSON and logged.kind is Kind.TEXT:
        return replace(logged, kind=Kind.JSON, size=0)
    printed = PRINTED_TYPES.get(today.sql_type)
    if printed and (type, logged.kind, logged.size) == (Type.STRING, Kind.BINARY, printed.width):
        return replace(logged, kind=Kind.TEXT, size=printed.size, collation=PRINTED_COLLATION, sql_type=today.sql_type)
    return logged


def inflate(raw: bytes) -> bytes:
    """The value of a COMPRESSED column. Its first byte tells whether it is compressed, and how."""
    if not raw or not raw[0]:
        return raw[1:]
    start = 1 + (raw[0] & 7)
    size = int.from_bytes(raw[1:start], "big")
    if raw[0] >> 4 != 8 or not 0 < size <= MAX_INFLATED:
        raise ValueError("compression header")
    try:
        value = zlib.decompressobj(-zlib.MAX_WBITS if raw[0] & 8 else zlib.MAX_WBITS).decompress(raw[start:], size + 1)
    except zlib.error:
        raise ValueError("compressed bytes") from None
    if len(value) != size:
        raise ValueError("compressed length")
    return value
