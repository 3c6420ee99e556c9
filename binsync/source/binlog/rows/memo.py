from collections.abc import Callable, Hashable
from typing import TypeVar

DAYS_KEPT = 16384  # The limit for a Memo of dates: 45 years, in about 2 MB.

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Memo(dict[K, V]):
    """A bounded cache whose hits cost only a subscript, where `lru_cache` costs a call."""

    def __init__(self, compute: Callable[[K], V], limit: int) -> None:
        self._compute, self._limit = compute, limit

    def __missing__(self, key: K) -> V:
        if len(self) >= self._limit:
            self.clear()
        value = self[key] = self._compute(key)
        return value
