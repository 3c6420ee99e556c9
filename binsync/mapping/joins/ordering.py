"""MySQL's order of numbers and dates, for an include whose rows come in the order of another."""

import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from binsync.model.child_queries import Order
from binsync.model.schema import MOMENTS, WHOLE_NUMBERS, Kind, Table
from binsync.model.values import Row

NOT_DIGITS = re.compile("[^0-9]")
AS_DECIMAL: dict[Kind, Callable[[Any], Decimal]] = {
    **dict.fromkeys((*WHOLE_NUMBERS, Kind.DECIMAL, Kind.FLOAT, Kind.DOUBLE), Decimal),
    **dict.fromkeys(MOMENTS, lambda text: Decimal(NOT_DIGITS.sub("", text))),  # A column's dates are equally long.
}
NULL = Decimal("-Infinity")


def is_sortable(table: Table, order: Order) -> bool:
    return all(table.column(name).kind in AS_DECIMAL for name, _ in order)


def sort_key(table: Table, order: Order, positions: Mapping[str, int]) -> Callable[[Row], list[Decimal]]:
    terms = [(positions[name], AS_DECIMAL[table.column(name).kind], descends) for name, descends in order]

    def key(row: Row) -> list[Decimal]:
        numbers = []
        for at, convert, descends in terms:
            number = NULL if row[at] is None else convert(row[at])
            numbers.append(number.copy_negate() if descends else number)  # A minus sign would round it.
        return numbers

    return key
