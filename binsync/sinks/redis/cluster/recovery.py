"""One checkpoint from those of a Cluster's primaries. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass

from binsync.model.checkpoint import Checkpoint
from binsync.model.job_requests import Repair
from binsync.model.jobs import CauseKind
from binsync.model.stored import Stored
from binsync.sinks.state_store import Record


class Note(Stored):
    """Saved with each checkpoint: its place in the order of writes, and the Cluster as it then was."""

    number: int
    rewound_at: int  # The first number after the last replay began; across it, a higher one may be an older place.
    tags: list[str]  # Of all the copies of the state.
    servers: list[str]
    shares: str
    is_resharding: bool


@dataclass(frozen=True)
class Copy:
    checkpoint: bytes
    note: Note


def resolve(copies: Mapping[str, Copy], today: Note, places: Mapping[str, object]) -> Record:
    """The oldest, with a repair where a replay from it may not do. `places` gives each tag's primary."""
    if not copies:
        return Record()
    oldest = min(copies.values(), key=lambda copy: copy.note.number)
    checkpoint, then = Checkpoint.decode(oldest.checkpoint), oldest.note
    checkpoint.settled &= all(copy.note.number == then.number for copy in copies.values())
    checkpoint.starved |= any(Checkpoint.decode(copy.checkpoint).starved for copy in copies.values())
    has_newcomer = len({places[tag] for tag in then.tags}) < len(today.servers)
    has_moved = has_newcomer or then.shares != today.shares or then.is_resharding or today.is_resharding
    rules = {name: rule for name, rule in checkpoint.rules.items() if rule.definition}
    if not copies.keys() >= {*then.tags}:
        reason = "a primary lost its state"
    elif has_moved and not {*then.servers} <= {*today.servers}:
        reason = "a primary failed while slots moved"
    elif any(copy.note.rewound_at > then.number for copy in copies.values()):
        reason = "a primary went back during a replay"
    elif has_newcomer:
        # Nothing would show that it was flushed, which does no harm to a cache.
        rules, reason = {name: rule for name, rule in rules.items() if rule.mirrored}, "a primary has no state"
    else:
        return Record(checkpoint)
    return Record(checkpoint, repairs=[Repair(rules.keys(), CauseKind.STATE_LOST, reason)])
