"""What the scripts of a batch that is cut leave for the next leader, in case the last one never runs. No I/O.

The first saves the field `ahead`, which says how far the batch reaches. Each saves `added`, which says how many
entries each stream has got since the checkpoint. The last saves the checkpoint, and empties `ahead`.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import orjson

from binsync.model.checkpoint import Ahead, Checkpoint
from binsync.model.digests import digest
from binsync.sinks.redis.operations import Item, Operations

GAP = "gap"  # A replay may give other gaps, so they aren't counted. One too many does no harm.

Added = dict[str, tuple[int, str]]


def without_added(whole: Operations, ahead: Ahead | None) -> tuple[Operations, Added]:
    """Leaves out the entries that the streams have already, and says which those are."""
    if not (ahead and ahead.added):
        return whole, {}
    formed, added = dict(whole.formed), Added()
    for form, items in whole.formed.items():
        if form.kind != "stream" or not items or (name := stream_name(form.rule, items)) not in ahead.added:
            continue
        (count, last), places = ahead.added[name], [at for at, item in enumerate(items) if item[1] != GAP]
        if 0 < count <= len(places) and identity(items[places[count - 1]]) == last:
            gaps = [item for item in items[: places[count - 1]] if item[1] == GAP]
            formed[form], added[name] = gaps + items[places[count - 1] + 1 :], (count, last)
        else:  # The rule was edited or the source has changed, so some entries may come twice.
            key, _, table, _, seconds, *_ = items[0]
            formed[form] = [(key, GAP, table, "", seconds, b"null", b"null"), *items]
            added[name] = 0, ""  # Until the gap is in, another replay must make one too.
    return replace(whole, formed=formed), added


def marks(shares: Sequence[Operations], checkpoint: str, added: Added) -> Iterator[list[str | bytes]]:
    """For each share but the last, the fields that its script saves."""
    goal = Checkpoint.decode(checkpoint)
    # A leader that has yet to replay carries the former one's record, and that reaches further.
    ahead = goal.ahead or Ahead(position=goal.position, read_at=goal.read_at, added=added)
    added = dict(ahead.added)
    for share in shares[:-1]:
        for form, items in share.formed.items():
            if form.kind == "stream" and (changes := [item for item in items if item[1] != GAP]):
                name = stream_name(form.rule, changes)
                added[name] = added.get(name, (0, ""))[0] + len(changes), identity(changes[-1])
        first = ["ahead", ahead.model_dump_json(exclude={"added"})] if share is shares[0] else []
        yield [*first, "added", orjson.dumps(added)]


def note_ahead(checkpoint: Checkpoint, base: bytes, ahead: bytes | None, added: bytes | None) -> None:
    """write.lua starts `ahead` with a digest of the `checkpoint` field, as an earlier release replaces only that."""
    if ahead and ahead.startswith(tie := hashlib.sha1(base, usedforsecurity=False).hexdigest().encode()):
        members = orjson.loads(ahead.removeprefix(tie)) | {"added": orjson.loads(added or b"{}")}
        checkpoint.ahead = Ahead.model_validate(members)
        checkpoint.read_at = checkpoint.ahead.read_at


def stream_name(rule: str, items: Sequence[Item]) -> str:
    return f"{rule} {items[0][0]}"


def identity(entry: Item) -> str:
    return digest(*entry)
