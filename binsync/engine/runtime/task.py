"""What a supervisor and its lanes are asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass

from binsync.config.model import Config
from binsync.model.checkpoint import Request
from binsync.model.lane_id import LaneId


@dataclass(frozen=True)
class Task:
    config: Config
    lanes: Sequence[LaneId]
    once: bool = False  # End when all that is committed at the start is applied.
    request: Request | None = None
