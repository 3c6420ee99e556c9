"""What every sink has: a Writer. capabilities.py has what one may add, and state_store.py where lanes keep their state.

Any method may raise Outage. The lane then drops the writer, and starts again from its checkpoint with a new one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from binsync.model.batch import Batch
from binsync.model.checkpoint import Checkpoint, DeadLetter, IndexState
from binsync.model.forms import Form


class MostlyRejected(Exception):
    """Most of a batch's documents of these rules are rejected or can't be computed. Nothing is deleted yet."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        self.counts = counts


@dataclass(frozen=True)
class Commit:
    """What goes with a batch. Its checkpoint is saved only after the earlier batch's."""

    checkpoint: str
    clock: int
    earlier: "Future[Written] | None"
    asks_first: bool = False  # The write may raise MostlyRejected.
    due: Collection[str] = ()  # Rules that are about to be copied. An entry whose new form is rejected stays till then.
    is_full: bool = False  # An earlier write found the sink full, and it has had no room since.
    number: int = 0  # The checkpoint's `batches`, with this one.
    staged: Any = None  # What `Writer.stage` gave for the batch, if it was called.
    # For a sink that can neither shut out a former leader nor refuse an older value, to call before each request. It
    # raises unless we still lead, and has the next leader send nothing until it has read as far as this batch.
    announce: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class OwnedKeys:
    """The part of the sink that a rule owns."""

    mirrored: Sequence[str] = ()  # Regular expressions for keys.
    cached: Sequence[str] = ()
    spared_at_first: Sequence[str] = ()  # Those of `cached` that say `start: now`.
    targets: Mapping[str, dict[str, Any]] = field(default_factory=dict)  # Such as indices, with their definitions.
    collections: Mapping[str, str] = field(default_factory=dict)  # Those of `mirrored` that are a "set" or a "zset".
    counters: Sequence[str] = ()
    streams: Sequence[str] = ()
    lifetimes: Mapping[str, Form] = field(default_factory=dict)  # Those of `mirrored` that have a `ttl`.
    field_names: frozenset[str] = frozenset()  # Of its documents; none if a transform decides them.
    kept_fields: Mapping[str, frozenset[str]] = field(default_factory=dict)  # By target: another system writes them.


OwnedByRule = Mapping[str, OwnedKeys]


def definitions_in(owned: OwnedByRule) -> dict[str, dict[str, Any]]:
    """Of all the rules' targets, by name."""
    return {name: definition for each in owned.values() for name, definition in each.targets.items()}


@dataclass(frozen=True)
class Opened:
    untrusted: Collection[str] = ()  # Rules whose data may be missing, and is to be copied again.
    reason: str = "its data was deleted or restored"
    indices: Mapping[str, IndexState] | None = None  # These two are for the checkpoint, unless they are None.
    home: str | None = None


@dataclass(frozen=True)
class Written:
    letters: Sequence[DeadLetter] = ()  # For what the sink rejected. An entry that it holds must now be absent.
    is_full: bool = False  # Entries were removed in place of being written.


class Writer(ABC):
    """One lane's connection to its sink. Commands make one too, and only read through it."""

    name: str  # Of the server, without secrets.
    in_flight = 1  # How many calls of `write` may run at once.
    batch_entries = 1000
    linger_seconds = 0.1  # How long a lane that is behind may go on filling one batch.
    # Its clock must never pass the time of day, which is all that a lane has left when its state is lost. Such a writer
    # calls `commit.announce` before each use of the clock.
    follows_time = False

    @abstractmethod
    def open(self, owned: OwnedByRule, checkpoint: Checkpoint) -> Opened:
        """Make what is missing, and shut out former leaders: from now on their writes raise Outage.

        Only a leader calls it, and again whenever its rules or tables change. No write is under way meanwhile.
        """

    def stage(self, batch: Batch, clock: int) -> object:
        """Work for `write` that needs no I/O. The lane does it while it would only wait for an earlier batch."""
        return None

    @abstractmethod
    def write(self, batch: Batch, commit: Commit) -> Written:
        """Return once the batch is durable. After a crash the same changes come again, perhaps cut differently.

        It runs on a thread of its own, while the lane calls the other methods.
        """

    @abstractmethod
    def close(self) -> None: ...


def full(checkpoint: str) -> str:
    """The checkpoint to save with a write that found the sink full."""
    return Checkpoint.decode(checkpoint).model_copy(update={"starved": True}).encode()
