"""The values and types of literals."""

import math
import re
from dataclasses import replace
from decimal import Decimal

from binsync.errors import Unfit
from binsync.mapping.expressions.charsets import default_collation
from binsync.mapping.expressions.conversions import DOUBLE, as_bytes
from binsync.mapping.expressions.results import MOST_DIGITS
from binsync.mapping.expressions.terms import Term, constant, literal
from binsync.model.collation import Dialect
from binsync.model.schema import Kind

MOST_SCALE = 30
FEWER_DIGITS = f"use at most {MOST_DIGITS} digits, {MOST_SCALE} of them after the point"
NUMBER = re.compile(r"(?=\.?\d)(\d*)(\.\d*)?([eE][-+]?\d+)?", re.ASCII)
BYTES = re.compile(r"0x(?P<hex>[0-9a-fA-F]+)|[xX]'(?P<pairs>(?:[0-9a-fA-F]{2})*)'|0b([01]+)|[bB]'([01]*)'")


def number(text: str) -> Term:
    found = NUMBER.fullmatch(text)
    if found and found[3] and math.isfinite(float(text)):
        return constant(float(text), DOUBLE)
    if found and not found[3]:
        size, scale = len(found[1].lstrip("0")) or 1, len(found[2] or ".") - 1
        if size + scale <= MOST_DIGITS and scale <= MOST_SCALE:
            value = Decimal(text)
            if found[2] or value >= 2**64:
                return constant(value, Term(Kind.DECIMAL, size=size, scale=scale))
            return constant(int(value), Term(Kind.INTEGER, size=size, unsigned=value >= 2**63))
    raise Unfit(f"{text[:80]} is not a number that MySQL holds; {FEWER_DIGITS}")


def string(dialect: Dialect, text: str) -> Term:
    if re.search("[\ud800-\udfff]", text):
        raise Unfit("a string holds half of a surrogate pair; write the character itself")
    return constant(text, Term(Kind.TEXT, size=len(text), collation=default_collation(dialect), ascii=text.isascii()))


def byte_string(dialect: Dialect, source: Term) -> Term:
    found = BYTES.fullmatch(literal(source, Kind.TEXT, "a hex or bit literal"))
    if not found:
        raise Unfit("a hex or bit literal is malformed; write it like 0x0F, x'0F' or b'1111'")
    digits = found[found.lastindex or 0]
    base, per_byte = (16, 2) if found.lastgroup else (2, 8)
    value, size = int(digits or "0", base), -(-len(digits) // per_byte)
    numeric = 0 < size <= 8 and not (dialect.mariadb and found.lastgroup == "pairs")
    unsigned = bool(found.lastgroup) or dialect.mariadb or value >= 2**63
    like = Term(Kind.BINARY, size=size, unsigned=unsigned, number=value if numeric else None)
    return constant(value.to_bytes(size), like)


def binary_string(dialect: Dialect, text: Term) -> Term:
    return replace(as_bytes(dialect, text), coercibility=text.coercibility)
