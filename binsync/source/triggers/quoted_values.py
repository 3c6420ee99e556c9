"""From the values that QUOTE() wrote to the row of a result, as the server would have sent it. Compiled."""

import re
from collections.abc import Callable
from datetime import date, timedelta
from typing import Any

from binsync.source.binlog.rows.memo import DAYS_KEPT, Memo

QUOTE, BACKSLASH, N = b"'\\N"
ESCAPE, ESCAPED = re.compile(rb"\\(.)", re.DOTALL), {b"0": b"\0", b"Z": b"\x1a"}
LENGTHS, NULL_VALUE, LONG = [bytes([length]) for length in range(251)], b"\xfb", b"\xfe"
DAYS = Memo[int, bytes](lambda days: f"{date(1970, 1, 1) + timedelta(days)} ".encode(), DAYS_KEPT)
MINUTES = [b"%02d:%02d:" % divmod(minute, 60) for minute in range(1440)]
SECONDS = [b"%02d" % second for second in range(60)]

Printer = Callable[[bytes], bytes]


def cut(image: bytes, wanted: int) -> list[bytes | None]:
    """Each value, without its quotes and escapes. Those after the first `wanted` are only counted, and are None."""
    values: list[bytes | None] = []
    at, size = 0, len(image)
    while at < size:
        if image[at] == QUOTE:
            end, has_escapes = at + 1, False
            while end < size and image[end] != QUOTE:
                if image[end] == BACKSLASH:
                    end, has_escapes = end + 1, True
                end += 1
            if end >= size:
                break
            if len(values) >= wanted:
                values.append(None)
            else:
                values.append(ESCAPE.sub(_unescaped, image[at + 1 : end]) if has_escapes else image[at + 1 : end])
            at = end
        elif image[at] == N and image[at : at + 4] == b"NULL":
            values.append(None)
        at += 1
    return values


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return ESCAPED.get(escape[1], escape[1])


def packet(values: list[bytes | None], steps: list[tuple[int, Any]]) -> bytes:
    """Each step has the place of a value, and its Printer if a result has that in another form."""
    pieces = []
    for place, printed in steps:
        raw = values[place]
        if raw is None:
            pieces.append(NULL_VALUE)
            continue
        if printed is not None:
            raw = printed(raw)
        pieces.append(LENGTHS[len(raw)] if len(raw) < len(LENGTHS) else LONG + len(raw).to_bytes(8, "little"))
        pieces.append(raw)
    return b"".join(pieces)


def in_utc(scale: int, unix_time: bytes) -> bytes:
    whole, _, fraction = unix_time.partition(b".")
    seconds, rest = int(whole), b"." + fraction.ljust(scale, b"0")[:scale] if scale else b""
    if not seconds and not float(unix_time):
        return b"0000-00-00 00:00:00" + rest
    return b"".join((DAYS[seconds // 86400], MINUTES[seconds // 60 % 1440], SECONDS[seconds % 60], rest))
