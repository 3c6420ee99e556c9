"""What the engine asks of Redis beyond what it asks of any sink. Any method may raise Outage."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from binsync.model.checkpoint import Checkpoint, Purge
from binsync.sinks.protocol import Record


class KeyKind(NamedTuple):
    type: str
    expires: bool


@runtime_checkable
class KeyStore(Protocol):
    def purge(self, job: Purge, checkpoint: Checkpoint) -> bool:
        """One short step of deleting the keys that fit the job's patterns; true after the last."""

    def delete_again(self) -> bool:
        """Some of the keys whose second delete is due; true if more may be."""

    def has_room(self) -> bool:
        """Whether enough memory is free to take up writing data again."""

    def eviction_policy(self) -> str:
        """Empty unless the server may evict any key, the lane's state too."""

    def neighbours(self) -> dict[tuple[str, str], Record]:
        """Every lane that keeps its state in this server, by deployment and name, so far as we may read it."""

    def count_keys(self, patterns: Sequence[str], spared: Sequence[str]) -> tuple[Counter[KeyKind | None], bool]:
        """Those that fit the patterns, and whether the counts are exact. None stands for a kind that we may not see."""

    def respelled(self, rule: str, keys: Mapping[str, str]) -> list[str]:
        """Note each key under its folded form. Returns those whose form had another spelling noted."""


def evicts_any_key(sink: object) -> bool:
    """The lane's state too, and a lane whose state is gone can't tell that from a first start."""
    return isinstance(sink, KeyStore) and bool(sink.eviction_policy())
