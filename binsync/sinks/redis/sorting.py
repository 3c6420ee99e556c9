"""One pass over a batch's writes, since each pass finds them out of the CPU's cache. No I/O. Compiled."""

from typing import Any

from binsync.compiled import is_compiled
from binsync.model.forms import DOCUMENT

IS_COMPILED = is_compiled()
COMMA, QUOTE = b',"'

Tagged = dict[bytes, list[tuple[str, bytes]]]


def by_kind(writes: dict[Any, Any]) -> tuple[list[Any], list[str], Tagged]:
    """Plain documents, each after its key; the addresses to delete; and all others, with their payloads, by tag."""
    stored: list[Any] = []
    deleted: list[str] = []
    tagged: Tagged = {}
    tag, items, opening = b"", list[tuple[str, bytes]](), DOCUMENT[0]
    for address, body in writes.items():
        if not body:
            deleted.append(address)
        elif body[0] == opening:
            stored.append(address)
            stored.append(body)
        else:
            if not (tag and body.startswith(tag)):
                tag = body[: body.index(b"\n") + 1]
                items = tagged.setdefault(tag[:-1], [])
            items.append((address, body[len(tag) :]))
    return stored, deleted, tagged


def later_strings(listed: bytes) -> int:
    """Of a JSON list, those after its first item. Within a string a quote is escaped."""
    if not IS_COMPILED:
        return listed.count(b',"')
    chars, count = listed, 0
    for at in range(len(listed) - 1):  # With no branch in it, the loop takes many bytes at a time.
        count += (chars[at] == COMMA) & (chars[at + 1] == QUOTE)
    return count
