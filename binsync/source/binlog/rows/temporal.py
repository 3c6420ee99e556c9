"""Dates and times. They are put together from tables of their parts, which is far cheaper than `datetime`."""

import datetime

from binsync.model.values import InvalidDate
from binsync.source.binlog.rows.codegen import Fixed, Memo, Program
from binsync.source.binlog.rows.numbers import FIELDS, big_endian, padded

DAYS_KEPT = 16384  # 45 years, in about 2 MB.
EPOCH = datetime.date(1970, 1, 1)


def checked_date(text: str) -> str:
    try:
        datetime.date.fromisoformat(text)
    except ValueError:
        return InvalidDate(text)
    return text


def _date(year: int, month: int, day: int) -> str:
    return checked_date(f"{year:04}-{month:02}-{day:02}")


def _packed_date(bits: int) -> str:
    """17 bits of year * 13 + month, then 5 of the day."""
    return _date(*divmod(bits >> 5 & 0x1FFFF, 13), bits & 31)


DATES = Memo[int, str](lambda bits: _date(bits >> 9, bits >> 5 & 15, bits & 31), DAYS_KEPT)
PACKED_DATES = Memo[int, str](_packed_date, DAYS_KEPT)
EPOCH_DATES = Memo[int, str](lambda days: (EPOCH + datetime.timedelta(days)).isoformat(), DAYS_KEPT)
MINUTES = tuple(f"T{minute // 60:02}:{minute % 60:02}:" for minute in range(24 * 60))
PACKED_MINUTES = tuple(f"T{bits >> 6:02}:{bits & 63:02}:" for bits in range(24 * 64))
SECONDS = tuple(f"{byte & 63:02}" for byte in range(256))


def _fraction(program: Program, scale: int, first: int) -> tuple[str, str]:
    """The fields of a fraction of a second, and its part of an f-string. Each byte holds two digits."""
    if not scale:
        return "", ""
    width = (scale + 1) // 2
    return FIELDS[width], "." + padded(program, big_endian(width, first) + (" // 10" if scale % 2 else ""), scale)


def date_format(program: Program) -> Fixed:
    return Fixed("<", "HB", f"{program.constant(DATES)}[$0 + $1 * 65536]")


def datetime_format(program: Program, scale: int) -> Fixed:
    """40 bits: the sign, 22 of the date, 5 of the hour, and 6 each of the minute and the second."""
    fields, fraction = _fraction(program, scale, 2)
    dates, minutes, seconds, invalid = map(program.constant, (PACKED_DATES, PACKED_MINUTES, SECONDS, InvalidDate))
    text = f"f'{{day}}{{{minutes}[($0 & 511) * 4 + ($1 >> 6)]}}{{{seconds}[$1]}}{fraction}'"
    return Fixed(">", "IB" + fields, f"({invalid}({text}) if type(day := {dates}[$0 >> 9]) is {invalid} else {text})")


def timestamp_format(program: Program, scale: int) -> Fixed:
    """Seconds since 1970. Zero stands for the zero date."""
    fields, fraction = _fraction(program, scale, 1)
    zero = InvalidDate(f"0000-00-00T00:00:00{'.' + '0' * scale if scale else ''}Z")
    dates, minutes, seconds = map(program.constant, (EPOCH_DATES, MINUTES, SECONDS))
    text = f"f'{{{dates}[(minute := $0 // 60) // 1440]}}{{{minutes}[minute % 1440]}}{{{seconds}[$0 % 60]}}{fraction}Z'"
    any_field = " or ".join(f"${index}" for index in range(1 + len(fields)))
    return Fixed(">", "I" + fields, f"({text} if {any_field} else {program.constant(zero)})")


def time_format(program: Program, scale: int) -> Fixed:
    """One number over the clock and its fraction, offset by half of its range."""
    fraction_width = (scale + 1) // 2
    width = 3 + fraction_width
    number = f"{big_endian(width)} - {256**width // 2}"
    return Fixed(">", FIELDS[width], f"{program.constant(time_text)}({number}, {fraction_width}, {scale})")


def time_text(number: int, fraction_width: int, scale: int) -> str:
    clock, fraction = divmod(abs(number), 256**fraction_width)
    text = f"{'-' if number < 0 else ''}{clock >> 12:02}:{SECONDS[clock >> 6 & 63]}:{SECONDS[clock & 63]}"
    return f"{text}.{str(fraction).zfill(2 * fraction_width)[:scale]}" if scale else text


def json_date(number: int) -> str:
    """Inside JSON, a date is a DATETIME's bits above 24 bits of microseconds."""
    return str(_packed_date(number >> 41))


def json_datetime(number: int) -> str:
    return f"{json_date(number)} {json_time(number & (1 << 41) - 1)}"


def json_time(number: int) -> str:
    return time_text(number, 3, 6)
