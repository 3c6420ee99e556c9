"""Some of a table's rows, spread over its keys: short runs that start at random points between the first and last."""

import os
import random
from collections.abc import Iterator
from dataclasses import replace

from binsync.engine.readback.expectation import CHUNK_ROWS, Expectation
from binsync.mapping.binding import Binding
from binsync.mapping.foreign_keys.references import key_at
from binsync.model.schema import Kind, Table
from binsync.model.values import Row, key_text
from binsync.source.tables import Tables

RUNS, SHORTEST_RUN = 200, 2
END_KEYS = 100  # Read from each end, to learn which characters the keys use.
DIGITS = 8


def sample_rows(expectation: Expectation, binding: Binding, wanted: int, estimate: int) -> Iterator[list[Row]]:
    found = 0
    if 4 * wanted < estimate:
        for rows in runs(expectation, binding, wanted):
            found += len(rows)
            yield rows
    if 2 * found < wanted:  # The table is small, or its keys are bunched, or of a type without points between two.
        step = max(estimate // (wanted - found), 1)
        skip = random.randrange(step)
        for rows in expectation.chunks(binding):
            yield rows[skip::step]
            skip = (skip - len(rows)) % step


def quick_sample(expectation: Expectation, binding: Binding, wanted: int, estimate: int) -> Iterator[list[Row]]:
    """Never many more than are wanted: a small table whole, and the first rows of one that can't be sampled."""
    found = 0
    for rows in runs(expectation, binding, wanted) if 4 * wanted < estimate else ():
        found += len(rows)
        yield rows
    for rows in expectation.chunks(binding, size=min(4 * wanted, CHUNK_ROWS)) if 2 * found < wanted else ():
        found += len(rows)
        yield rows
        if found >= 4 * wanted:
            return


def runs(expectation: Expectation, binding: Binding, wanted: int) -> Iterator[list[Row]]:
    projection, tables = expectation.projection(binding), expectation.plan.source.tables
    count = max(min(-(-wanted // SHORTEST_RUN), RUNS), wanted // CHUNK_ROWS)
    by_first_column = replace(binding.table, key=binding.table.key[:1])
    seen: set[int] = set()
    starts = points(tables, binding.table, count)
    for start in random.sample(starts, len(starts)):  # The caller may stop early.
        rows = tables.read(by_first_column, projection.columns, (start,), round(wanted / count)).rows
        keyed = {key_at(row, projection.key_places): row for row in rows}
        fresh = {key: row for key, row in keyed.items() if key and hash(key) not in seen}
        seen.update(map(hash, fresh))
        if binding.joins and fresh:  # Read again, with what they include.
            yield from expectation.chunks(binding, (binding.table.key, list(fresh)))
        else:
            yield list(fresh.values())


def points(tables: Tables, table: Table, count: int) -> list[str]:
    """Ascending values for the key's first column."""
    column = table.column(table.key[0])
    if column.kind is not Kind.INTEGER and (column.kind not in (Kind.TEXT, Kind.BINARY) or len(table.key) > 1):
        return []
    ends = (tables.first_rows(table, [column.name], END_KEYS, descending) for descending in (False, True))
    lowest, highest = ([key_text(value) for (value,) in rows] for rows in ends)
    if not (lowest and highest):
        return []
    if column.kind is Kind.INTEGER:
        return list(map(str, spread(int(lowest[0]) - 1, int(highest[0]), count)))
    # What follows the common prefix is taken as a number, whose digits are the characters in use.
    prefix = os.path.commonprefix([lowest[0], highest[0]])  # noqa: RUF071
    width = DIGITS + len(prefix) % 2  # A binary key needs whole bytes.
    tails = [key[len(prefix) :][:width] for key in (*lowest, *highest)]
    alphabet = sorted(set("".join(tails)), key=str.casefold if column.collation.endswith("_ci") else str)
    powers = [len(alphabet) ** place for place in reversed(range(width))]
    low, high = (sum(map(int.__mul__, map(alphabet.index, tail), powers)) for tail in (tails[0], tails[len(lowest)]))
    return [
        prefix + "".join(alphabet[n // power % len(alphabet)] for power in powers) for n in spread(low, high, count)
    ]


def spread(low: int, high: int, count: int) -> list[int]:
    """One from each of `count` equal parts of the range."""
    span = high - low
    return [low + (part * span + random.randrange(span)) // count for part in range(count)] if span > 0 else []
