"""Finding the keys that templates own. Only SCAN is used, a page at a time."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from binsync.sinks.protocol import OwnedByRule
from binsync.sinks.redis.client import Client

PAGE = 1000
LITERAL_START = re.compile(r"(?:\\.|[^\\(\[.-])*", re.DOTALL)


def matcher(patterns: Iterable[str]) -> Callable[[bytes], object]:
    alternatives = "|".join(f"(?:{pattern})" for pattern in patterns) or "(?!)"
    return re.compile(f"(?!binsync:)(?:{alternatives})".encode(), re.DOTALL).fullmatch


def glob_for(patterns: Iterable[str]) -> str:
    """Lets the server leave out most keys that can't match."""
    starts = (found[0] for pattern in patterns if (found := LITERAL_START.match(pattern)))
    prefix = os.path.commonprefix([re.sub(r"\\(.)", r"\1", start, flags=re.DOTALL) for start in starts])  # noqa: RUF071
    return re.sub(r"[\\*?\[\]]", r"\\\g<0>", prefix) + "*"


def collections(keys: list[bytes], owned: OwnedByRule) -> dict[bytes, str]:
    """Those that a rule keeps as a "set" or a "zset"."""
    kinds = (pair for owned_keys in owned.values() for pair in owned_keys.collections.items())
    return {key: kind for pattern, kind in kinds for key in filter(matcher([pattern]), keys)}


def scan_page(client: Client, cursor: str, glob: str) -> tuple[str, list[bytes]]:
    following, keys = client.call("SCAN", cursor, "MATCH", glob, "COUNT", PAGE)
    return following.decode(), keys


def pages(client: Client, glob: str) -> Iterator[list[bytes]]:
    cursor = "0"
    while True:
        cursor, keys = scan_page(client, cursor, glob)
        yield keys
        if cursor == "0":
            return


def scan(client: Client, patterns: Sequence[str]) -> Iterator[bytes]:
    """A key may come more than once."""
    matches = matcher(patterns)
    for keys in pages(client, glob_for(patterns)) if patterns else ():
        yield from filter(matches, keys)


def sample(client: Client, patterns: Sequence[str], most: int) -> tuple[list[bytes], float]:
    """About `most` of the keys that fit, or all; and for how many keys each of them stands."""
    matches, found = matcher(patterns), set[bytes]()
    for done, keys in enumerate(pages(client, glob_for(patterns)) if patterns else ()):
        if len(found) >= most:
            return list(found), max(client.key_count() / (done * PAGE), 1.001)
        found.update(filter(matches, keys))
    return list(found), 1
