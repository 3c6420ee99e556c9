"""The Python form of a column's value, the same from the binlog and from a SELECT, and its way into JSON.

The forms are the cheapest that lose nothing. SQL NULL is None.

    INTEGER, BIT, YEAR    int
    DECIMAL               str with every digit: "19.90"
    FLOAT, DOUBLE         float; a FLOAT is the shortest number that reads back as the same 32 bits
    TEXT, ENUM            str
    SET                   list of str
    BINARY                bytes
    DATE, DATETIME        str: "2024-03-01", "2024-03-01T09:00:00.100"; or InvalidDate
    TIMESTAMP             the same in UTC, ending in "Z"; or InvalidDate
    TIME                  str: "-00:00:01.25"
    JSON                  dict, list, str, int, float, bool, Decimal; None inside, but JSON_NULL at the top
    GEOMETRY              dict: GeoJSON
    VECTOR                list of float
    BOOLEAN               bool
"""

import base64
from decimal import Decimal
from enum import Enum
from typing import Any

import orjson

Row = tuple[Any, ...]
Change = tuple[Row | None, Row | None]  # Before and after; an insert has no before, a delete no after.
Key = tuple[str, ...]  # Values of key columns, each as `key_text` writes it.

DUMP_OPTIONS = orjson.OPT_PASSTHROUGH_SUBCLASS


class InvalidDate(str):
    """A zero, partial or impossible date, written like a valid one. It is null in a document, but not in SQL."""

    __slots__ = ()


class JsonNull(Enum):
    """A JSON column that holds `null`, which is not SQL's NULL."""

    NULL = None


JSON_NULL = JsonNull.NULL


def plain(value: object) -> object:
    """orjson's `default` hook, for the forms that it doesn't know."""
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Decimal):
        return orjson.Fragment(format(value, "f"))
    if isinstance(value, InvalidDate):
        return None
    raise TypeError(f"a {type(value).__name__} has no JSON form")


def dump(value: object) -> bytes:
    return orjson.dumps(value, plain, DUMP_OPTIONS)


def key_text(value: object) -> str:
    """A value that isn't NULL, as it is written in a key or an id."""
    if type(value) is int or isinstance(value, str):
        return str(value)
    return value.hex() if isinstance(value, bytes) else dump(value).decode()
