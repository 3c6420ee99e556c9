"""Whether two templates can give the same key, from their regular expressions (see mapping/templates.py)."""

import functools
import itertools
import os
import re
from collections.abc import Collection, Iterator

PLAIN = r"\\.|[^\\(\[.|)?*+{}\]-]"
LITERAL_START = re.compile(f"(?:{PLAIN})*", re.DOTALL)
TOKEN = re.compile(r"\\.|.", re.DOTALL)
SPECIAL = r"\[]|().?*+{}"


def overlapping(patterns: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each pair of different patterns that one key can fit. Thousands of tenants' are told apart by their texts."""
    ends = {each: literal_ends(each) for each in patterns}
    side = max((0, 1), key=lambda side: len({both[side] for both in ends.values()}))
    ordered = sorted(ends, key=lambda each: ends[each][side])
    for place, first in enumerate(ordered):
        for second in itertools.islice(ordered, place + 1, None):
            if not ends[second][side].startswith(ends[first][side]):
                break
            shorter, longer = sorted([ends[first][1 - side], ends[second][1 - side]], key=len)
            if longer.startswith(shorter) and intersect(*without_common_start(first, second)):
                yield first, second


def literal_start(pattern: str) -> list[str]:
    found = LITERAL_START.match(pattern)
    return TOKEN.findall(found[0] if found else "")


@functools.lru_cache(maxsize=50_000)  # Each new plan asks again for every tenant's.
def literal_ends(pattern: str) -> tuple[str, str]:
    """The text with which each key starts, and backwards the one with which it ends."""
    last = itertools.takewhile(re.compile(PLAIN, re.DOTALL).fullmatch, reversed(TOKEN.findall(pattern)))
    return "".join(token[-1] for token in literal_start(pattern)), "".join(token[-1] for token in last)


def without_common_start(first: str, second: str) -> tuple[str, str]:
    """So that all tenants' patterns share one answer."""
    size = sum(map(len, os.path.commonprefix([literal_start(first), literal_start(second)])))  # noqa: RUF071
    return first[size:], second[size:]


@functools.lru_cache(maxsize=1000)
def intersect(first: str, second: str) -> bool:
    import greenery  # Most configs never get here.

    # It takes a backslash only before a special character, and a hyphen in brackets only with one.
    machines = (
        greenery.parse(
            TOKEN.sub(lambda t: t[0] if t[0][-1] in SPECIAL else t[0][-1], each.replace("[-+]", "(?:-|\\+)"))
        )
        for each in (first, second)
    )
    one, other = (machine.to_fsm() for machine in machines)
    return not one.isdisjoint(other)
