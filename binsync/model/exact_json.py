"""Parsing a document without rounding its numbers."""

import json
from typing import Any

# A number stays as it was written, in bytes, so that it equals no string, no boolean and no rounded form.
DECODER = json.JSONDecoder(parse_int=str.encode, parse_float=str.encode)


def members(document: bytes) -> dict[str, Any] | None:
    try:
        parsed = DECODER.decode(document.decode())
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None
