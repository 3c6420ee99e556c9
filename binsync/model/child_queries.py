"""What includes ask a source for. It may give more rows than they need, so each include checks what it gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from binsync.model.values import Key, Row

Order = tuple[tuple[str, bool], ...]  # Columns, and whether each descends.


@dataclass(frozen=True)
class Filter:
    """A `where` as SQL of our own writing, in brackets, over one table's columns. No row can make it fail."""

    sql: str = "TRUE"
    fixed: frozenset[str] = frozenset()  # Columns that have one value in all the rows that pass.


EVERY_ROW = Filter()


@dataclass(frozen=True)
class Need:
    """Of one include: for each parent, the first `limit` children that pass `where`."""

    parents: Sequence[Key]
    where: Filter
    order: Order
    limit: int | None


@dataclass(frozen=True)
class ChildQuery:
    """A row of the answer holds `link_columns` of the link table, then `columns` of the included one.

    With no `order`, rows that are alike come once, and end with a count for each need.
    """

    needs: Sequence[Need]
    link_where: Filter
    link_columns: tuple[str, ...]
    columns: tuple[str, ...]
    order: Order | None
    by_parent: bool = False  # Each parent's children are sought apart, so that the limits spare reading the rest.
    most: int | None = None  # Stop at so many rows, which may then be any of them.


class Block(NamedTuple):
    """A part of the answer, small enough to hold."""

    rows: list[Row]
    sizes: list[int]  # Of each, as it was sent.
