"""Patterns of keys to delete. In one, each `*` is a wildcard; a literal `*` is written %2A, and `%` is %25."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from urllib.parse import unquote

LONGEST_PREFIX = 200


def literal(text: str) -> str:
    return text.replace("%", "%25").replace("*", "%2A")


def expression(pattern: str) -> str:
    """The regular expression. A middle part is taken where it first fits, which spares all backtracking."""
    first, *rest = (re.escape(unquote(part)) for part in pattern.split("*"))
    return first + "".join(f"(?>.*?{part})" for part in rest[:-1]) + "".join(f".*{part}" for part in rest[-1:])


def matcher(patterns: Iterable[str]) -> Callable[[bytes], bool]:
    """A key is tried only against the patterns that start as it does."""
    by_start: defaultdict[bytes, list[re.Pattern[bytes]]] = defaultdict(list)
    for pattern in patterns:
        start = unquote(pattern.partition("*")[0]).encode()[:LONGEST_PREFIX]
        by_start[start].append(re.compile(expression(pattern).encode(), re.DOTALL))
    sizes = set(map(len, by_start))
    return lambda key: any(each.fullmatch(key) for size in sizes for each in by_start.get(key[:size], ()))
