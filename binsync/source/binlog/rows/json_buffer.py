"""JSON text, written piece by piece. It copies what is plain, and leaves all else to orjson. Compiled."""

from binascii import b2a_base64
from typing import Any

from orjson import dumps

from binsync.model.values import DUMP_OPTIONS, plain
from binsync.source.binlog.rows import slices

FIRST_SIZE, KEPT_SIZE = 256, 16 << 10
SMALLEST, LARGEST = -(2**63), 2**63 - 1
SHORT = 24  # So many bytes are copied sooner than a view of their place is made.
MOST_DIGITS = 20  # Of 64 bits.
QUOTE, BACKSLASH, ZERO = b'"\\0'


class JsonBuffer:
    """It holds the first `size` bytes of `data`. Compiled, it is quicker to write through `view`."""

    def __init__(self) -> None:
        self.size = 0
        self.use(bytearray(FIRST_SIZE))

    def use(self, data: bytearray) -> None:
        self.data, self.capacity = data, len(data)
        self.view = memoryview(data)

    def claim(self, count: int) -> int:
        """Adds so many bytes, and returns where they are to be written."""
        at = self.size
        if count > self.capacity - at:
            self.grow(count)
        self.size = at + count
        return at

    def grow(self, count: int) -> None:
        self.use(self.data + bytes(self.size + count))

    def byte(self, byte: int) -> None:
        at = self.claim(1)
        self.view[at] = byte

    def append(self, text: bytes) -> None:
        at = self.claim(len(text))
        if len(text) <= slices.LOOPED:
            self.put(at, text, 0, len(text))
        else:
            self.data[at : self.size] = text

    def extend(self, source: bytes, start: int, end: int) -> None:
        """The bounds must lie within `source`."""
        if end - start <= slices.LOOPED:
            self.put(self.claim(end - start), source, start, end)
        else:
            self.append(source[start:end])

    def put(self, at: int, source: bytes, start: int, end: int) -> None:
        """Into bytes that were claimed."""
        if end - start <= SHORT:
            _copy(self.view, at, slices.readable(source, start, end), start, end - start)
        else:
            self.put_long(at, source, start, end)

    def put_long(self, at: int, source: bytes, start: int, end: int) -> None:
        """Apart, so that `put` is small enough to be inlined."""
        _fill(self.view[at : at + end - start], slices.readable(source, start, end), start)

    def digits(self, number: int, count: int) -> None:
        """So many at least, with zeros before."""
        if slices.LOOPED:
            needed, limit = 1, 10
            while number >= limit and needed < MOST_DIGITS:
                needed, limit = needed + 1, limit * 10
            count = max(count, needed)
            at = self.claim(count)
            _write_digits(self.view, at, number, count)
        else:
            self.append(b"%0*d" % (count, number))

    def pair(self, before: int, number: int) -> None:
        """A byte, and a number below 100."""
        at = self.claim(3)
        self.view[at], self.view[at + 1], self.view[at + 2] = before, ZERO + number // 10, ZERO + number % 10

    def integer(self, number: int) -> None:
        if number >= 0:
            self.digits(number, 1)
        else:
            self.byte(ord("-"))
            below = -(number + 1)  # The lowest number has no opposite in 64 signed bits.
            self.digits(below + 1, 1)

    def string(self, source: bytes, start: int, end: int) -> None:
        """From UTF-8."""
        if end - start > slices.LOOPED or not slices.is_plain(source, start, end):
            self.append(dumps(source[start:end].decode("utf-8", "replace")))
        else:
            at = self.claim(end - start + 2)
            self.put(at + 1, source, start, end)
            self.view[at] = self.view[at + end - start + 1] = QUOTE

    def value(self, value: Any) -> None:
        if type(value) is int and SMALLEST <= value <= LARGEST:
            self.integer(value)
        elif type(value) is str and len(value) <= slices.LOOPED and value.isascii():
            self.string(value.encode(), 0, len(value))
        elif type(value) is bytes:
            self.byte(QUOTE)
            self.append(b2a_base64(value))
            self.view[self.size - 1] = QUOTE  # In the place of its newline.
        else:
            self.append(dumps(value) if type(value) is float else dumps(value, plain, DUMP_OPTIONS))

    def add_compacted(self, text: bytes) -> bool:
        """Valid JSON, without its spaces. Adds nothing unless all is ASCII without an escape."""
        at = self.claim(len(text))
        self.size = _write_compacted(self.view, at, text)
        return self.size > at

    def end_moment(self, start: int, is_valid: bool) -> None:
        """Closes the string that began there. An invalid date is null in a document."""
        if is_valid:
            self.byte(QUOTE)
        else:
            self.size = start
            self.append(b"null")

    def quote_from(self, start: int) -> None:
        """Makes a string of the value that was written from there on, unless it is one, or null."""
        if self.data[start] != QUOTE and self.data[start] != ord("n"):
            self.enclose(start)

    def enclose(self, start: int) -> None:
        """Makes a string of the JSON from there on. That has no control characters."""
        text, self.size = slices.copied(self.data, start, self.size), start
        if len(text) > slices.LOOPED:
            self.string(text, 0, len(text))
        else:
            at = self.claim(2 * len(text) + 2)
            self.size = _write_quoted(self.view, at, text)

    def take(self) -> bytes:
        size, self.size = self.size, 0
        return slices.copied(self.data, 0, size)

    def text(self) -> str:
        size, self.size = self.size, 0
        return self.data[:size].decode("ascii")

    def release(self) -> None:
        """A lane has a buffer for each table, so none may stay large."""
        if self.capacity > KEPT_SIZE:
            self.use(bytearray(KEPT_SIZE))
        self.size = 0


# These loops get the view as an argument, so that its bounds stay in a register.


def _copy(view: memoryview, at: int, chars: bytes, start: int, size: int) -> None:
    for place in range(size):
        view[at + place] = chars[start + place]


def _fill(view: memoryview, chars: bytes, start: int) -> None:
    """The compiler sees that this stays within bounds, and moves many bytes at a time."""
    for place in range(len(view)):
        view[place] = chars[start + place]


def _write_digits(view: memoryview, at: int, number: int, count: int) -> None:
    while count:
        count -= 1
        view[at + count] = ZERO + number % 10
        number //= 10


def _write_compacted(view: memoryview, start: int, text: bytes) -> int:
    """Returns where it ends; or `start`, if it can't be written."""
    at, is_in_string = start, False
    for byte in text:
        if byte == BACKSLASH or not 32 <= byte < 127:
            return start
        is_in_string ^= byte == QUOTE
        if is_in_string or byte != ord(" "):
            view[at] = byte
            at += 1
    return at


def _write_quoted(view: memoryview, at: int, text: bytes) -> int:
    """Returns where the string ends."""
    view[at] = QUOTE
    for byte in text:
        if byte in (QUOTE, BACKSLASH):
            at += 1
            view[at] = BACKSLASH
        at += 1
        view[at] = byte
    view[at + 1] = QUOTE
    return at + 2
