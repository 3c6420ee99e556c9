"""Ranges of bytes, whose bounds are checked once. Compiled: Cython's own slices make three Python objects each."""

from typing import Any

from binsync.compiled import is_compiled

# Up to so many bytes, a compiled loop is cheaper than a call. An uncompiled one never is.
LOOPED = 1024 if is_compiled() else 0


def readable(data: bytes, start: int, end: int) -> bytes:
    """`data`, to be read from `start` to `end` only. Compiled, it is a pointer, which has no bounds of its own."""
    if not 0 <= start <= end <= len(data):
        raise IndexError("a range overruns its bytes")
    return data


def piece(data: bytes, start: int, end: int) -> bytes:
    """`data[start:end]`."""
    if not 0 <= start <= end <= len(data):
        return data[start:end]
    chars = data
    return chars[start:end]


def copied(data: bytearray, start: int, end: int) -> bytes:
    if not 0 <= start <= end <= len(data):
        raise IndexError("more bytes than there are")
    chars = data
    copy: Any = chars[start:end]  # Compiled, it is bytes already, and `bytes()` takes long to see that.
    return copy if type(copy) is bytes else bytes(copy)


def are_equal(one: bytes, start: int, other: bytes, other_start: int, size: int) -> bool:
    """Of two ranges of this size."""
    chars, other_chars = readable(one, start, start + size), readable(other, other_start, other_start + size)
    if size > LOOPED:
        return one.startswith(piece(other, other_start, other_start + size), start)
    difference = 0
    for at in range(size):
        difference |= chars[start + at] ^ other_chars[other_start + at]
    return not difference


def is_plain(data: bytes, start: int, end: int) -> bool:
    """Whether all is ASCII that needs no escape in JSON. With no branch in it, the loop takes many bytes at a time."""
    chars, is_odd = readable(data, start, end), False
    for at in range(start, end):
        byte = chars[at]
        is_odd |= (byte < 32) | (byte > 126) | (byte == 34) | (byte == 92)
    return not is_odd
