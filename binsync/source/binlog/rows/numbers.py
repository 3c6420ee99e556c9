"""Integers, DECIMAL, FLOAT and VECTOR. Compiled."""

import struct

from binsync.source.binlog.rows import json_buffer, slices

GROUP_DIGITS, LARGEST_GROUP = 9, 999_999_999
GROUP_WIDTHS = bytes([0, 1, 1, 2, 2, 3, 3, 4, 4, 4])  # Bytes, by the number of digits.
SINGLE = struct.Struct("<f")
SMALLEST_NORMAL = 2.0**-126
# Six digits always survive a trip through 32 bits, so a shorter number shows up among them, with zeros behind.
NORMAL_FORMATS, ALL_FORMATS = (".6g", ".7g", ".8g"), tuple([f".{count}g" for count in range(1, 9)])

unpack_double = struct.Struct("<d").unpack_from


def little_endian(data: bytes, at: int, width: int) -> int:
    if width == 2:
        return data[at] | data[at + 1] << 8
    chars, number = slices.readable(data, at, at + width), 0
    while width:
        width -= 1
        number = number << 8 | chars[at + width]
    return number


def big_endian(data: bytes, at: int, width: int) -> int:
    number, end = 0, at + width
    while at < end:
        number = number << 8 | data[at]
        at += 1
    return number


def signed_integer(data: bytes, at: int, width: int) -> int:
    """Little-endian."""
    chars, width = slices.readable(data, at, at + width), width - 1
    number = data[at + width]
    if number > 127:
        number -= 256
    while width > 0:
        width -= 1
        number = number * 256 + chars[at + width]
    return number


def double_at(data: bytes, at: int) -> float:
    number: float = unpack_double(data, at)[0]
    return number


def decimal_width(precision: int, scale: int) -> int:
    return _side_width(precision - scale) + _side_width(scale)


def _side_width(digits: int) -> int:
    return digits // GROUP_DIGITS * 4 + GROUP_WIDTHS[digits % GROUP_DIGITS]


def write_decimal(out: json_buffer.JsonBuffer, data: bytes, start: int, precision: int, scale: int) -> None:
    """Digits are stored nine to a group, counted outwards from the point."""
    if data[start] < 128:
        out.byte(ord("-"))
    at, digits, begun = start, precision - scale, False
    while digits:
        count = (digits - 1) % GROUP_DIGITS + 1
        group = _group(data, start, at, GROUP_WIDTHS[count])
        if begun or group:
            out.digits(group, GROUP_DIGITS if begun else 1)
            begun = True
        at, digits = at + GROUP_WIDTHS[count], digits - count
    if not begun:
        out.byte(ord("0"))
    if scale:
        out.byte(ord("."))
    while scale:
        count = min(scale, GROUP_DIGITS)
        out.digits(_group(data, start, at, GROUP_WIDTHS[count]), count)
        at, scale = at + GROUP_WIDTHS[count], scale - count


def _group(data: bytes, start: int, at: int, width: int) -> int:
    """Groups are big-endian. The first bit is set for a positive number; a negative one has all its bits inverted."""
    inverted = 0 if data[start] > 127 else 255
    group = data[at] ^ inverted ^ (128 if at == start else 0)
    for index in range(at + 1, at + width):
        group = group << 8 | data[index] ^ inverted
    if group > LARGEST_GROUP:
        raise ValueError("not digits")
    return group


def shortest_float(exact: float) -> float:
    """The number with the fewest digits that reads back as the same 32 bits."""
    for digits in NORMAL_FORMATS if abs(exact) >= SMALLEST_NORMAL else ALL_FORMATS:
        candidate = float(format(exact, digits))
        try:
            if SINGLE.unpack(SINGLE.pack(candidate))[0] == exact:
                return candidate
        except OverflowError:
            continue
    return float(format(exact, ".9g"))


def single(raw: bytes) -> float:
    return shortest_float(SINGLE.unpack(raw)[0])


def vector(raw: bytes) -> list[float]:
    return [shortest_float(number) for (number,) in SINGLE.iter_unpack(raw)]


def may_be_inexact(text: bytes) -> bool:
    """Whether it has a digit before a fraction or an exponent, or 19 digits in a row."""
    digits, before = 0, 0  # How many came last; and the point or the E that followed some.
    for byte in text:
        if 48 <= byte <= 57:
            digits += 1
            if before or digits > 18:
                return True
        elif digits or before:
            if before > 46 and (byte == 43 or byte == 45):  # An exponent's sign.
                return True
            before = byte if digits and (byte == 46 or byte == 69 or byte == 101) else 0
            digits = 0
    return False
