"""Dates and times, written digit by digit, which is far cheaper than `datetime`. Compiled.

Those with a date return whether the calendar has it.
"""

from calendar import isleap

from binsync.source.binlog.rows import json_buffer, numbers

MONTH_DAYS = bytes([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


def is_date(year: int, month: int, day: int) -> bool:
    if not (0 < year <= 9999 and 0 < month <= 12 and day > 0):
        return False
    return day <= MONTH_DAYS[month] or (month == 2 and day == 29 and isleap(year))


def write_date(out: json_buffer.JsonBuffer, data: bytes, at: int) -> bool:
    bits = numbers.little_endian(data, at, 3)
    return _date(out, bits >> 9, bits >> 5 & 15, bits & 31)


def write_datetime(out: json_buffer.JsonBuffer, data: bytes, at: int, scale: int) -> bool:
    """40 bits: the sign, 22 of the date, 5 of the hour, and 6 each of the minute and the second."""
    bits = numbers.big_endian(data, at, 5)
    is_valid = _packed_date(out, bits >> 17)
    out.byte(ord("T"))
    _clock(out, bits >> 12 & 31, bits >> 6 & 63, bits & 63)
    _fraction(out, numbers.big_endian(data, at + 5, (scale + 1) // 2), scale)
    return is_valid


def write_timestamp(out: json_buffer.JsonBuffer, data: bytes, at: int, scale: int) -> bool:
    """Seconds since 1970. Zero stands for the zero date."""
    seconds, fraction = numbers.big_endian(data, at, 4), numbers.big_endian(data, at + 4, (scale + 1) // 2)
    is_valid = seconds > 0 or fraction > 0
    if is_valid:
        _epoch_date(out, seconds // 86400)
    else:
        _date(out, 0, 0, 0)
    out.byte(ord("T"))
    _clock(out, seconds // 3600 % 24, seconds // 60 % 60, seconds % 60)
    _fraction(out, fraction, scale)
    out.byte(ord("Z"))
    return is_valid


def write_time(out: json_buffer.JsonBuffer, data: bytes, at: int, scale: int) -> None:
    """One number over the clock and its fraction, offset by half of its range."""
    fraction_width, half = (scale + 1) // 2, 0x800000
    half <<= 8 * fraction_width
    number = numbers.big_endian(data, at, 3 + fraction_width)
    if number < half:
        out.byte(ord("-"))
    _duration(out, half - number if number < half else number - half, scale)


def _date(out: json_buffer.JsonBuffer, year: int, month: int, day: int) -> bool:
    out.digits(year, 4)
    out.pair(ord("-"), month)
    out.pair(ord("-"), day)
    return is_date(year, month, day)


def _epoch_date(out: json_buffer.JsonBuffer, days: int) -> None:
    """So many days after 1970 began, up to 2106. Years start in March here, so that a leap day comes last."""
    days += 671 + (days >= 47541)  # From March 1968, and from March 2100 on as if that year had a leap day.
    years = (4 * days + 3) // 1461
    days -= 1461 * years // 4
    months = (5 * days + 2) // 153  # Each five months have so many days.
    _date(out, 1968 + years + (months >= 10), (months + 2) % 12 + 1, days - (153 * months + 2) // 5 + 1)


def _packed_date(out: json_buffer.JsonBuffer, bits: int) -> bool:
    """17 bits of year * 13 + month, then 5 of the day."""
    months = bits >> 5 & 0x1FFFF
    return _date(out, months // 13, months % 13, bits & 31)


def _clock(out: json_buffer.JsonBuffer, hour: int, minute: int, second: int) -> None:
    out.digits(hour, 2)
    out.pair(ord(":"), minute)
    out.pair(ord(":"), second)


def _fraction(out: json_buffer.JsonBuffer, number: int, scale: int) -> None:
    """Of a second. It is stored with an even number of digits."""
    if scale:
        out.byte(ord("."))
        out.digits(number // 10 if scale % 2 else number, scale)


def _duration(out: json_buffer.JsonBuffer, number: int, scale: int) -> None:
    clock = number >> 8 * ((scale + 1) // 2)
    _clock(out, clock >> 12, clock >> 6 & 63, clock & 63)
    _fraction(out, number - (clock << 8 * ((scale + 1) // 2)), scale)


def json_date(number: int) -> str:
    """Inside JSON, a date is a DATETIME's bits above 24 bits of microseconds."""
    out = json_buffer.JsonBuffer()
    _packed_date(out, number >> 41 & 0x3FFFFF)
    return out.text()


def json_datetime(number: int) -> str:
    return f"{json_date(number)} {json_time(number % 2**41)}"


def json_time(number: int) -> str:
    out = json_buffer.JsonBuffer()
    _duration(out, abs(number), 6)
    return ("-" if number < 0 else "") + out.text()
