"""Cuts a batch into the shares of several scripts, since Redis serves nobody else while one runs. No I/O.

A cost is an estimate, in microseconds of Redis's time. Each errs on the high side.
"""

import functools
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import accumulate, islice

from binsync.model.forms import Form
from binsync.sinks.redis.operations import Item, Operations
from binsync.sinks.redis.sorting import later_strings

BUDGET = 2500  # Of one script.
BYTES_PER_MICROSECOND = 300  # Lua copies and hashes each argument.
# For each entry, apart from its bytes. They allow for a running reconcile, and for a set's slowest encoding.
STORE, DELETE, INVALIDATE, REMOVE, LETTER = 1.2, 1.0, 0.7, 5, 2
FORMED = {"string": 3, "hash": 8, "set": 6, "zset": 10, "highest": 14, "bump": 4, "again": 6, "stream": 6}
ONE_BY_ONE = 1.0  # More for each entry where a command may name only one key.
STREAM = 20  # For testing a stream's key and trimming it.
FIELD, FIELD_PAIR = 0.8, 0.012  # Of a hash. Redis searches a small one from its start for each field that is set.
SMALL_HASH = 512
SAMPLE = 100


def cut(whole: Operations, width: int) -> list[Operations]:
    """In the order of `Operations.arguments`. Only a single entry can take a share over the budget."""
    extra = ONE_BY_ONE * (width == 1)
    if fits(whole, extra):
        return [whole]
    cutter = Cutter(whole.clock, extra)
    for share, run in cutter.spread(STORE + key_cost(whole.stored[: 2 * SAMPLE : 2]), map(len, whole.stored[1::2])):
        share.stored = whole.stored[2 * run.start : 2 * run.stop]
    for share, run in cutter.spread(DELETE, map(len, whole.deleted)):
        share.deleted = whole.deleted[run]
    for share, run in cutter.spread(REMOVE, map(len, whole.removed)):
        share.removed = whole.removed[run]
    for share, run in cutter.spread_evenly(INVALIDATE + key_cost(stale := [*whole.stale]), len(stale)):
        share.stale = stale[run]
    for share, run in cutter.spread(LETTER, (len(entry) + len(letter) for entry, letter in whole.letters)):
        share.letters = whole.letters[run]
    for form, items in whole.formed.items():
        cutter.room -= STREAM * (form.kind == "stream")
        for share, run in cutter.spread(FORMED[form.kind], weights(form, items)):
            share.formed[form] = items[run]
    return cutter.shares


class Cutter:
    def __init__(self, clock: int, extra: float) -> None:
        self.clock, self.extra = clock, extra
        self.shares = [Operations(clock)]
        self.room: float = BUDGET

    def spread(self, each: float, sizes: Iterable[float]) -> Iterator[tuple[Operations, slice]]:
        """Runs of the entries that have these sizes, each with the share that is to take it."""
        totals = [*accumulate(sizes, initial=0)]
        return self._runs(len(totals) - 1, lambda end: end * (each + self.extra) + totals[end] / BYTES_PER_MICROSECOND)

    def spread_evenly(self, each: float, count: int) -> Iterator[tuple[Operations, slice]]:
        return self._runs(count, lambda end: end * (each + self.extra))

    def _runs(self, count: int, cost_before: Callable[[int], float]) -> Iterator[tuple[Operations, slice]]:
        first = 0
        while first < count:
            end = bisect_right(range(count + 1), cost_before(first) + self.room, first, key=cost_before) - 1
            if end <= first and self.shares[-1] != Operations(self.clock):
                self.shares.append(Operations(self.clock))
                self.room = BUDGET
                continue
            end = max(end, first + 1)
            yield self.shares[-1], slice(first, end)
            self.room, first = self.room - cost_before(end) + cost_before(first), end


def fits(whole: Operations, extra: float) -> bool:
    """Most batches need no cut, and this tells without a look at each entry from Python."""
    total = len(whole.stored) / 2 * (STORE + extra)
    for keys, each in (whole.deleted, DELETE), (whole.stale, INVALIDATE):
        if keys:
            total += len(keys) * (each + extra + key_cost(keys))
    if total > BUDGET or whole.formed or whole.letters or whole.removed:
        return False
    return total + sum(map(len, whole.stored)) / BYTES_PER_MICROSECOND <= BUDGET


def key_cost(keys: Collection[str]) -> float:
    """Of one key's bytes. The first few stand for all, since measuring each would cost the lane a fifth more."""
    return sum(map(len, islice(keys, SAMPLE))) / (min(len(keys), SAMPLE) or 1) / BYTES_PER_MICROSECOND


def weights(form: Form, items: Sequence[Item]) -> Iterable[float]:
    """In bytes."""
    if form.kind == "stream":
        return [len(item[0]) + len(item[5]) + len(item[6]) for item in items]
    if form.kind == "hash":  # The script parses the list, and so copies each text again.
        return [len(key) + 3 * len(listed) + fields_weight(later_strings(listed)) for key, listed, _ in items]
    if form.kind in ("bump", "again"):
        return [len(item[0]) for item in items]
    return [len(item[0]) + len(item[1]) for item in items]


@functools.lru_cache(maxsize=1000)
def fields_weight(strings: int) -> float:
    fields = strings / 2 + 1
    return fields * (FIELD + FIELD_PAIR * min(fields, SMALL_HASH)) * BYTES_PER_MICROSECOND
