"""Arithmetic in BIGINT, DECIMAL or DOUBLE, as the operands decide. Dividing by zero gives NULL."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_DOWN, ROUND_FLOOR, Decimal
from typing import Any

from binsync.errors import RowError
from binsync.mapping.expressions.conversions import DOUBLE, UNSIGNED, as_decimal, as_double, as_number
from binsync.mapping.expressions.literals import MOST_SCALE
from binsync.mapping.expressions.numerals import WIDE, rounded
from binsync.mapping.expressions.terms import INTEGERS, REALS, Term, literal, strict, unsupported
from binsync.model.collation import Dialect
from binsync.model.schema import Kind

QUOTIENT_DIGITS = 4  # The default of div_precision_increment.
WORD, MOST_WORDS = 9, 9  # MySQL computes decimals in nine words of nine digits, and cuts what doesn't fit.
OPERATIONS: dict[str, tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Decimal]]] = {
    "+": (operator.add, WIDE.add),
    "-": (operator.sub, WIDE.subtract),
    "*": (operator.mul, WIDE.multiply),
}


def basic(symbol: str, dialect: Dialect, left: Term, right: Term) -> Term:
    native, exact = OPERATIONS[symbol]
    a, b = _number(dialect, left), _number(dialect, right)
    if _real(a, b):
        return _double(native, a, b)
    join: Callable[[int, int], int] = operator.add if symbol == "*" else max
    size = join(a.size, b.size) + (symbol != "*")
    if a.kind in INTEGERS and b.kind in INTEGERS:
        return _integer(native, [a, b], size, a.unsigned or b.unsigned)
    scale = join(a.scale, b.scale)
    return _decimal(exact, [a, b], size, scale, join(a.scale + a.hidden, b.scale + b.hidden) - scale)


def divide(dialect: Dialect, left: Term, right: Term) -> Term:
    a, b = _number(dialect, left), _number(dialect, right)
    if _real(a, b):
        return _double(lambda x, y: x / y if y else None, a, b, nullable=True)
    if a.mixed or b.mixed or a.hidden or b.hidden:
        raise unsupported("a division of a quotient or of a choice between scales", "CAST that operand to DECIMAL")
    # The quotient is cut, not rounded, after a whole number of words.
    carried = WORD * max(_words(a.scale) + _words(b.scale), _words(a.scale + b.scale + QUOTIENT_DIGITS))
    unit, size, scale = Decimal(1).scaleb(-carried), a.size + b.scale, min(a.scale + QUOTIENT_DIGITS, MOST_SCALE)

    if dialect.rounds_quotients:
        return _decimal(lambda x, y: rounded(WIDE.divide(x, y), scale) if y else None, [a, b], size, scale, 0, True)

    def quotient(x: Decimal, y: Decimal) -> Decimal | None:
        return WIDE.divide(x, y).quantize(unit, ROUND_DOWN, WIDE) if y else None

    return _decimal(quotient, [a, b], size, scale, carried - scale, nullable=True)


def whole_quotient(dialect: Dialect, left: Term, right: Term) -> Term:
    a, b = _exact("DIV", left), _exact("DIV", right)
    operands = [as_decimal(a), as_decimal(b)]
    size, unsigned = a.size + b.scale + b.hidden, a.unsigned or b.unsigned
    return _integer(lambda x, y: int(WIDE.divide_int(x, y)) if y else None, operands, size, unsigned, nullable=True)


def remainder(dialect: Dialect, left: Term, right: Term) -> Term:
    a, b = _number(dialect, left), _number(dialect, right)
    if _real(a, b):
        return _double(lambda x, y: math.fmod(x, y) if y else None, a, b, nullable=True)
    size, scale = max(a.size, b.size), max(a.scale, b.scale)
    if a.kind in INTEGERS and b.kind in INTEGERS:
        return _integer(lambda x, y: int(WIDE.remainder(x, y)) if y else None, [a, b], size, a.unsigned, nullable=True)
    if dialect.mariadb:  # Its remainder may be a -0 that is less than 0.
        raise unsupported("% of DECIMAL values on MariaDB", "CAST them to SIGNED or DOUBLE")
    hidden = max(a.scale + a.hidden, b.scale + b.hidden) - scale
    return _decimal(lambda x, y: WIDE.remainder(x, y) if y else None, [a, b], size, scale, hidden, nullable=True)


def bitwise(function: Callable[[int, int], int], dialect: Dialect, left: Term, right: Term) -> Term:
    operands = [as_number(left), as_number(right)]
    if any(term.kind not in (None, *INTEGERS) for term in operands):
        raise unsupported("& or | on values that aren't integers", "CAST them to UNSIGNED")
    return strict(lambda a, b: function(a, b) % 2**64, operands, UNSIGNED)


def negative(dialect: Dialect, term: Term) -> Term:
    a = _number(dialect, term)
    if term.number is not None:
        raise unsupported("the negative of a hex or bit literal", "write it in decimal")
    if _real(a):
        return _double(operator.neg, a)
    if a.kind is Kind.INTEGER and a.constant and a.value is not None and not 0 <= a.value <= 2**63:
        a = as_decimal(a)  # MySQL makes room for the negative of a constant.
    if a.kind in INTEGERS:
        return _integer(operator.neg, [a], a.size, unsigned=False)
    return _decimal(WIDE.minus, [a], a.size, a.scale, a.hidden)


def absolute(dialect: Dialect, term: Term) -> Term:
    a = _number(dialect, term)
    if _real(a):
        return _double(abs, a)
    if a.kind in INTEGERS:
        return _integer(abs, [a], a.size, a.unsigned)
    return _decimal(WIDE.abs, [a], a.size, a.scale, a.hidden)


def round_(dialect: Dialect, term: Term, places: Term | None = None) -> Term:
    a = _number(dialect, term)
    digits = literal(places, Kind.INTEGER, "ROUND's number of places") if places else 0
    if not 0 <= digits <= MOST_SCALE:
        raise unsupported("ROUND to so many places", f"use 0 to {MOST_SCALE}")
    if _real(a):
        factor = float(10**digits)
        near = _double(lambda x: math.copysign(round(x * factor) / factor, x) if math.isfinite(x * factor) else x, a)
        return replace(near, scale=digits, hidden=1) if dialect.mariadb else near
    if a.kind in INTEGERS:
        return _integer(int, [a], a.size, a.unsigned)
    scale = digits if dialect.mariadb else min(digits, a.scale)
    return replace(_decimal(lambda x: rounded(x, scale), [a], a.size + 1, scale, 0), mixed=False)


def whole(up: bool, dialect: Dialect, term: Term) -> Term:
    """CEILING or FLOOR."""
    a = _number(dialect, term)
    if _real(a):
        near = _double(lambda x: math.copysign(math.ceil(x) if up else math.floor(x), x), a)
        return replace(near, hidden=1) if dialect.mariadb else near
    if a.kind in INTEGERS:
        return _integer(int, [a], a.size, a.unsigned)
    if a.size > 15:
        raise unsupported("CEILING or FLOOR of so long a DECIMAL", "CAST it to at most 15 digits before the point")
    return _integer(lambda x: int(x.to_integral_value(ROUND_CEILING if up else ROUND_FLOOR)), [a], a.size + 1, False)


def _number(dialect: Dialect, term: Term) -> Term:
    if term.kind is None:
        raise unsupported("arithmetic on the literal NULL", "write NULL")
    if dialect.mariadb and term.kind in (Kind.ENUM, Kind.SET):
        raise unsupported(f"arithmetic on {term.type_name} values on MariaDB", "CAST them to SIGNED")
    return as_number(term)


def _real(*terms: Term) -> bool:
    return any(term.kind in REALS for term in terms)


def _exact(what: str, term: Term) -> Term:
    number = as_number(term)
    if number.kind in REALS:
        raise unsupported(f"{what} of a {term.type_name} value", "CAST it to DECIMAL")
    return number


def _words(digits: int) -> int:
    return -(-digits // WORD)


def _integer(
    function: Callable[..., Any], terms: list[Term], size: int, unsigned: bool, nullable: bool = False
) -> Term:
    low, high = (0, 2**64) if unsigned else (-(2**63), 2**63)

    def checked(*values: Any) -> Any:
        result = function(*values)
        if result is None or low <= result < high:
            return result
        raise RowError(f"a result is out of the range of BIGINT{' UNSIGNED' if unsigned else ''}")

    like = Term(Kind.INTEGER, size=min(size, 20), unsigned=unsigned)
    return strict(checked if unsigned or size > 18 else function, terms, like, nullable)


def _decimal(
    function: Callable[..., Any], terms: list[Term], size: int, scale: int, hidden: int, nullable: bool = False
) -> Term:
    if scale > MOST_SCALE or scale + hidden > MOST_SCALE + 6 or _words(size) + _words(scale + hidden) > MOST_WORDS:
        raise unsupported("arithmetic on so many digits", "CAST the operands to a shorter DECIMAL")
    like = Term(Kind.DECIMAL, size=size, scale=scale, hidden=hidden, mixed=any(term.mixed for term in terms))
    return strict(function, [as_decimal(term) for term in terms], like, nullable)


def _double(function: Callable[..., Any], *terms: Term, nullable: bool = False) -> Term:
    def checked(*values: float) -> Any:
        result = function(*values)
        if result is None or math.isfinite(result):
            return result
        raise RowError("a result is out of the range of DOUBLE")

    return strict(checked, [as_double(term) for term in terms], DOUBLE, nullable)
