"""A long checkpoint is stored as a base, in the field `checkpoint`, and what has moved since, in `moved`. No I/O.

The text is taken apart at its commas, so nothing here knows what a position is. `moved` holds a digest of its base,
because an earlier release replaces the base and leaves `moved` behind.
"""

import hashlib
from itertools import compress, count
from operator import ne
from typing import NamedTuple

import orjson

SHORT = 2048  # A checkpoint up to this size is saved whole, which costs no more.
STILL = ',"epoch":'  # The members before this one move with each commit. A change in any other makes a new base.
# An earlier release would resume from the base, and add some entries again. This makes it put a gap before them.
UNSKIPPED, SKIPPED = '"skipped":false', '"skipped":true'

Fields = list[str | bytes]  # Names and values.


class Base(NamedTuple):
    digest: str
    moving: list[str]
    still: str
    skipped_at: int


class Saved(NamedTuple):
    """What a save has left in the hash, and the fields that it wrote for that."""

    checkpoint: str
    fields: Fields
    base: Base | None = None
    has_moved: bool = False


def whole(checkpoint: str) -> Saved:
    return Saved(checkpoint, ["checkpoint", checkpoint, "moved", ""])


def rebased(checkpoint: str) -> Saved:
    if len(checkpoint) <= SHORT or UNSKIPPED not in (pieces := checkpoint.split(",")):
        return whole(checkpoint)
    pieces[skipped_at := pieces.index(UNSKIPPED)] = SKIPPED
    text, (moving, _, still) = ",".join(pieces), checkpoint.partition(STILL)
    base = Base(digest_of(text.encode()), moving.split(","), still, skipped_at)
    return Saved(checkpoint, ["checkpoint", text, "moved", moves(base, [])], base)


def following(saved: Saved | None, checkpoint: str) -> Saved:
    if saved and (base := saved.base):
        moving, _, still = checkpoint.partition(STILL)
        if still == base.still and len(pieces := moving.split(",")) == len(base.moving):
            changed = [(at, pieces[at]) for at in compress(count(), map(ne, pieces, base.moving))]
            return Saved(checkpoint, ["moved", moves(base, changed)], base, has_moved=bool(changed))
    return rebased(checkpoint)


def moves(base: Base, changed: list[tuple[int, str]]) -> bytes:
    return orjson.dumps([base.digest, *changed, (base.skipped_at, UNSKIPPED)])


def merged(base: bytes, moved: bytes | None) -> bytes:
    if not moved:
        return base
    digest, *changed = orjson.loads(moved)
    if digest != digest_of(base):
        return base
    pieces = base.split(b",")
    for at, piece in changed:
        pieces[at] = piece.encode()
    return b",".join(pieces)


def digest_of(base: bytes) -> str:
    return hashlib.sha256(base).hexdigest()[:16]
