"""What mapping and sinks ask of the job queue. They return these, and only the queue acts on them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from binsync.model.checkpoint import CauseKind
from binsync.model.schema import Table
from binsync.model.values import Key

Image = Mapping[str, Any]  # Some of a row's columns.


class Scope(Enum):
    """Which of a rule's outputs a repair makes right."""

    EVERYTHING = auto()
    FIRST_START = auto()  # All but the cached keys of outputs with `start: now`.
    DATA = auto()  # No invalidation was missed, so no cached key is deleted.


@dataclass(frozen=True)
class Repair:
    """Copy these rules' tables again, and remove what no longer belongs."""

    rules: Collection[str]
    kind: CauseKind
    reason: str
    scope: Scope = Scope.EVERYTHING
    serial: int | None = None  # Of the job that led to it, so that whoever waits for that job waits for this too.


@dataclass(frozen=True)
class RowInPart:
    """Read this row again. Where too many are waiting, `otherwise` stands in."""

    table: Table
    key: Key
    otherwise: Repair


@dataclass(frozen=True, slots=True)
class ParentChanged:
    """A row that foreign keys refer to has come, gone, or changed what they refer to."""

    old: Image | None
    new: Image | None


JobRequest = Repair | RowInPart | ParentChanged
