"""Integers, DECIMAL, FLOAT and VECTOR."""

import functools
import struct
from collections.abc import Callable

from binsync.source.binlog.rows.codegen import Fixed, Program

# An integer of each width, as the fields that `struct` has, the most significant first.
FIELDS = {1: "B", 2: "H", 3: "BH", 4: "I", 5: "BI", 6: "HI", 7: "BHI", 8: "Q"}
# Looking digits up is faster than formatting them.
DIGITS = {count: tuple(f"{number:0{count}}" for number in range(10**count)) for count in (1, 2, 3)}
GROUP_DIGITS = 9
GROUP_WIDTHS = (0, 1, 1, 2, 2, 3, 3, 4, 4, 4)  # Bytes, by the number of digits.
SINGLE = struct.Struct("<f")
SMALLEST_NORMAL = 2.0**-126


def big_endian(width: int, first: int = 0) -> str:
    """An expression for the integer in `FIELDS[width]`, where those are the fields from `first` on."""
    expression = f"${first}"
    for index, field in enumerate(FIELDS[width][1:], first + 1):
        expression = f"({expression} * {256 ** struct.calcsize(field)} + ${index})"
    return expression


def integer(width: int, unsigned: bool) -> Fixed:
    if width == 3:
        return Fixed("<", "HB" if unsigned else "Hb", "($0 + $1 * 65536)")
    field = {1: "B", 2: "H", 4: "I", 8: "Q"}[width]
    return Fixed("<" if width > 1 else "", field if unsigned else field.lower())


def padded(program: Program, number: str, count: int) -> str:
    """Part of an f-string that writes the expression `number` with `count` digits."""
    if count <= 3:
        return f"{{{program.constant(DIGITS[count])}[{number}]}}"
    if count <= 6:
        return padded(program, f"(digits := {number}) // 1000", count - 3) + padded(program, "digits % 1000", 3)
    return f"{{{number}:0{count}}}"


def _groups(precision: int, scale: int) -> tuple[list[int], list[int]]:
    """Digits are stored nine to a group, counted outwards from the point."""

    def outwards(digits: int) -> list[int]:
        return [min(GROUP_DIGITS, digits - done) for done in range(0, digits, GROUP_DIGITS)]

    return outwards(precision - scale)[::-1], outwards(scale)


def decimal_width(precision: int, scale: int) -> int:
    return sum(GROUP_WIDTHS[digits] for side in _groups(precision, scale) for digits in side)


def decimal(program: Program, precision: int, scale: int) -> Fixed:
    """Groups are big-endian. The first bit is set for a positive number; a negative one has all its bits inverted."""
    whole, fraction = _groups(precision, scale)
    fields, positive, negative = "", [], []
    for digits in whole + fraction:
        width = GROUP_WIDTHS[digits]
        group, sign = big_endian(width, len(fields)), 0 if fields else 256**width // 2
        positive.append(f"({group} - {sign})" if sign else group)
        negative.append(f"({256**width - 1 - sign} - {group})")
        fields += FIELDS[width]

    def text(groups: list[str]) -> str:
        before = functools.reduce(
            lambda high, low: f"({high} * {10**GROUP_DIGITS} + {low})", groups[: len(whole)] or "0"
        )
        after = "".join(padded(program, *group) for group in zip(groups[len(whole) :], fraction, strict=True))
        return f"{{{before}}}.{after}" if after else f"{{{before}}}"

    sign_bit = 256 ** struct.calcsize(fields[0]) // 2
    return Fixed(">", fields, f"(f'{text(positive)}' if $0 >= {sign_bit} else f'-{text(negative)}')")


@functools.lru_cache(maxsize=256)
def decimal_reader(precision: int, scale: int) -> Callable[[bytes], str]:
    """For decimals that carry their own precision, as those inside JSON do."""
    if not scale <= precision > 0:
        raise ValueError("precision")
    program = Program()
    form = decimal(program, precision, scale)
    names = [f"field{index}" for index in range(len(form.fields))]
    unpack = program.constant(struct.Struct(">" + "".join(form.fields)).unpack)
    return program.function("raw", [f"{', '.join(names)}, = {unpack}(raw)", f"return {form.value(names)}"])


def shortest_float(exact: float) -> float:
    """The number with the fewest digits that reads back as the same 32 bits."""
    # Six digits always survive a trip through 32 bits, so a shorter number shows up among them, with zeros behind.
    for digits in (".6g", ".7g", ".8g") if abs(exact) >= SMALLEST_NORMAL else (f".{count}g" for count in range(1, 9)):
        candidate = float(format(exact, digits))
        try:
            if SINGLE.unpack(SINGLE.pack(candidate))[0] == exact:
                return candidate
        except OverflowError:
            continue
    return float(format(exact, ".9g"))


def vector(raw: bytes) -> list[float]:
    return [shortest_float(number) for (number,) in SINGLE.iter_unpack(raw)]
