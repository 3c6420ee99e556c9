"""Where a lane keeps its checkpoint, lease, requests and dead letters. Any method may raise Outage."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from binsync.errors import Outage
from binsync.model.batch import Batch
from binsync.model.checkpoint import Checkpoint, DeadLetter, Lease, Request
from binsync.model.job_requests import Repair


class StateChanged(Outage):
    def __init__(self) -> None:
        super().__init__("the stored state is not what this lane left: it was lost, restored or taken over")


@dataclass(frozen=True)
class Record:
    checkpoint: Checkpoint | None = None
    lease: Lease | None = None
    revision: str = ""  # Differs after every write.
    repairs: Sequence[Repair] = ()  # Where a replay from the checkpoint may not do.
    is_unproven: bool = False  # Nothing shows that this is the server which the checkpoint's data went to.


class State(Protocol):
    """One lane's records. After `claim`, `renew` and each save raise StateChanged if anyone else has written."""

    def load(self) -> Record: ...

    def claim(self, seen: Record, lease: Lease) -> None:
        """Raises StateChanged unless the record is still as it was seen."""

    def renew(self, lease: Lease) -> None:
        """From the lease's own thread."""

    def requests(self) -> list[Request]: ...

    def post(self, request: Request) -> None: ...

    def withdraw(self, request: Request) -> None: ...

    def letters(self) -> Iterator[DeadLetter]: ...

    def letter_count(self) -> int: ...

    def forget_letters(self, rules: Collection[str] | None, before: int) -> None:
        """Those last written before this value of the clock."""


class StateStore(State, Protocol):
    """State that is saved apart from the data. It may be that of another sink's lane."""

    def save(self, checkpoint: str, batch: Batch, letters: Sequence[DeadLetter]) -> None:
        """Clear the letters of the batch's entries and file these. The checkpoint is saved last."""

    def may_evict(self) -> bool:
        """Whether the records may vanish while the server goes on, which would look like a first start."""

    def close(self) -> None: ...
