"""Mappings for numbers that have more digits than a double holds, and that no other numeric type takes.

They are keywords. A normalizer, which the server also applies to the values in a query, gives each number one
spelling, and the spellings sort as the numbers do:

    12.50  ->  000...012.5       padded to DECIMAL's 65 digits
    -12.5  ->  -jjj...jih.e~     the digits in reverse order; the ~ puts -12.5 after -12.55
"""

from collections.abc import Mapping
from typing import Any

Json = dict[str, Any]

EXACT = "binsync_number"
DOUBLE_DIGITS, LONG_DIGITS, MOST_DIGITS = 15, 18, 65
DOUBLE: Json = {"type": "double"}
KEYWORD: Json = {"type": "keyword", "normalizer": EXACT}
MARK: Json = {"meta": {EXACT: "true"}}  # By which these are told from a user's own mappings.
LONG: Json = MARK | {"type": "long"}
# Long whole numbers are mostly ids, which are looked up. Long fractions are mostly amounts, which are added up.
WHOLE: Json = MARK | KEYWORD | {"fields": {"number": DOUBLE}}
FRACTION: Json = MARK | DOUBLE | {"fields": {"exact": KEYWORD}}

# Some queries normalize a value twice, so no step may change a finished spelling.
STEPS = (
    (r"(?:\.0*|(\.\d*[1-9])0*)$", "$1"),
    (r"^(-?)(?=\d)", "$1" + "0" * MOST_DIGITS),
    (rf"^(-?)0*(\d{{{MOST_DIGITS}}})(?!\d)", "$1$2"),
    *((rf"((?:^-|\G(?!^))[^{digit}]*){digit}", f"$1{letter}") for digit, letter in enumerate("jihgfedcba")),
    (r"^-.*[^~]$", "$0~"),
)
SETTINGS: Json = {
    f"index.analysis.normalizer.{EXACT}.type": "custom",
    f"index.analysis.normalizer.{EXACT}.char_filter": [f"{EXACT}_{number}" for number in range(len(STEPS))],
    **{
        f"index.analysis.char_filter.{EXACT}_{number}.{option}": value
        for number, (pattern, replacement) in enumerate(STEPS)
        for option, value in {"type": "pattern_replace", "pattern": pattern, "replacement": replacement}.items()
    },
}


def decimal_mapping(digits: int, scale: int) -> Json:
    if digits <= DOUBLE_DIGITS:
        return DOUBLE
    if scale:
        return FRACTION
    return LONG if digits <= LONG_DIGITS else WHOLE


def is_exact(mapping: Mapping[str, Any]) -> bool:
    return mapping in (LONG, WHOLE, FRACTION)


def is_number(mapping: Json) -> bool:
    return is_exact(mapping) or mapping["type"] in ("long", "unsigned_long", "double")


def common_mapping(one: Json, other: Json) -> Json:
    """One that keeps the numbers of both apart."""
    types = {one["type"], other["type"]}
    if one == other:
        return one
    if types == {"long"}:
        return LONG
    return FRACTION if "double" in types else WHOLE


def settings_for(mappings: Json) -> Json:
    return SETTINGS if uses_normalizer(mappings) else {}


def uses_normalizer(part: object) -> bool:
    return isinstance(part, Mapping) and (part.get("normalizer") == EXACT or any(map(uses_normalizer, part.values())))
