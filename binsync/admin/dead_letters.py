"""`dlq list`: the rows that lanes have set aside."""

import contextlib
from collections.abc import Iterable, Iterator

from binsync.config.model import Config
from binsync.engine.sink import open_sink
from binsync.model.checkpoint import DeadLetter
from binsync.model.lane_id import LaneId


def dead_letters(config: Config, lanes: Iterable[LaneId]) -> Iterator[tuple[LaneId, DeadLetter]]:
    """As they are read: there may be millions."""
    for lane in lanes:
        with contextlib.closing(open_sink(config, lane)) as sink:
            yield from ((lane, letter) for letter in sink.state.letters())


def has_dead_letters(config: Config, lane: LaneId) -> bool:
    with contextlib.closing(open_sink(config, lane)) as sink:
        return sink.state.letter_count() > 0
