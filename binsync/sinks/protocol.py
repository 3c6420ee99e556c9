"""What the engine asks of a sink. Any method may raise Outage."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Protocol

from binsync.errors import Outage
from binsync.model.batch import Address, Batch, Writes
from binsync.model.checkpoint import Checkpoint, DeadLetter, Lease, Reconcile, Request
from binsync.model.forms import Form
from binsync.model.schema import TableName
from binsync.model.values import Key


class StateChanged(Outage):
    def __init__(self) -> None:
        super().__init__("the stored state is not what this lane left: it was lost, restored or taken over")


class MostlyRejected(Exception):
    """The sink rejects nearly all of a batch's documents of these rules, and has deleted nothing yet."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        self.counts = counts


@dataclass(frozen=True)
class Record:
    checkpoint: Checkpoint | None = None
    lease: Lease | None = None
    revision: str = ""  # Differs after every write.


@dataclass(frozen=True)
class Commit:
    """What goes with a batch. Its checkpoint is saved only after the earlier batch's."""

    checkpoint: str
    clock: int
    earlier: Future[None] | None
    asks_first: bool = False  # The write may raise MostlyRejected.
    due: Collection[str] = ()  # Rules that are about to be copied. An entry whose new form is rejected stays till then.


@dataclass(frozen=True)
class OwnedKeys:
    """The part of the sink that a rule owns."""

    mirrored: Sequence[str] = ()  # Regular expressions for keys.
    cached: Sequence[str] = ()
    spared_at_first: Sequence[str] = ()  # Those of `cached` that say `start: now`.
    indices: Mapping[str, dict[str, Any]] = field(default_factory=dict)  # Each one's definition.
    collections: Mapping[str, str] = field(default_factory=dict)  # Those of `mirrored` that are a "set" or a "zset".
    counters: Sequence[str] = ()
    streams: Sequence[str] = ()
    lifetimes: Mapping[str, Form] = field(default_factory=dict)  # Those of `mirrored` that have a `ttl`.
    field_names: frozenset[str] = frozenset()  # Of its documents; none if a transform decides them.


OwnedByRule = Mapping[str, OwnedKeys]


@dataclass(frozen=True)
class Referrer:
    """A document whose row referred to a parent that has changed."""

    rule: str
    target: str
    address: Address
    table: TableName | None  # None where the rule has only one.
    key: Key
    referenced: Mapping[str, str]


class State(Protocol):
    """A lane's own records. After `claim`, each write raises StateChanged if anyone else has written."""

    def load(self) -> Record: ...

    def claim(self, seen: Record, lease: Lease) -> None: ...

    def renew(self, lease: Lease) -> None: ...

    def requests(self) -> list[Request]: ...

    def post(self, request: Request) -> None: ...

    def withdraw(self, request: Request) -> None: ...

    def letters(self) -> Iterator[DeadLetter]: ...

    def letter_count(self) -> int: ...

    def forget_letters(self, rules: Collection[str] | None, before: int) -> None:
        """Those last written before this value of the clock."""


class Sink(Protocol):
    name: str  # Of the server, without secrets.
    atomic: bool  # A batch and its checkpoint are written together or not at all.
    in_flight: int
    batch_entries: int
    linger_seconds: float  # How long a lane that is behind may go on filling one batch.

    @property
    def state(self) -> State: ...

    def problems(self) -> list[tuple[str, str]]:
        """Causes and fixes, for `check`."""

    def obstacles(self, footprints: OwnedByRule) -> list[tuple[str, str]]:
        """Likewise, of what would stop writes for now."""

    def misfits(self, footprints: OwnedByRule) -> list[tuple[str, str]]:
        """Likewise, of what the config asks and the server would refuse."""

    def foreign(self, footprints: OwnedByRule, checkpoint: Checkpoint | None) -> dict[str, str]:
        """For each rule that would overwrite what this lane didn't make, what that is."""

    def is_damaged(self, checkpoint: Checkpoint) -> bool:
        """Whether data was deleted or restored apart from the checkpoint."""

    def open(self, footprints: OwnedByRule, checkpoint: Checkpoint) -> set[str]:
        """Shut former leaders out, and make what is missing. Returns the rules whose data can't be trusted."""

    def write(self, batch: Batch, commit: Commit) -> None: ...

    def rejections(self, target: str, writes: Writes, checkpoint: Checkpoint) -> dict[Address, str]:
        """Those that a write would reject, each with a reason that quotes no value. It writes none of them."""

    def taken(self, target: str, addresses: Sequence[Address], job: Reconcile | None) -> list[Address]:
        """Those that hold an entry, apart from any that the job has yet to write again."""

    def prepare(self, job: Reconcile, footprints: OwnedByRule, checkpoint: Checkpoint) -> bool:
        """One short step before the copy; true after the last. It adds to the job the rules that must share it."""

    def sweep(self, job: Reconcile, footprints: OwnedByRule, checkpoint: Checkpoint) -> bool:
        """One short step of removing what the job didn't write; true after the last."""

    def referrers(self, footprints: OwnedByRule, tokens: Sequence[str], before: int) -> list[Referrer]:
        """Some of the documents, from before that epoch, that hold one of the tokens."""

    def can_roll_back(self, checkpoint: Checkpoint, index: str) -> bool: ...

    def publish(self, checkpoint: Checkpoint) -> None:
        """Make all that is written searchable."""

    def close(self) -> None: ...
