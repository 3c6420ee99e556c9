"""Rows read from a table, on their way into the stream (after DBLog, arXiv 2010.12597).

A SELECT sees at least all that the stream has passed, and at most what the server had executed once it returned.
So its rows are held until the stream has passed that too, and those that the stream wrote meanwhile are dropped.
Only one read is held at a time: of two, the older could land last.
"""

from collections.abc import Callable
from typing import NamedTuple

from binsync.model.batch import Batch
from binsync.source.protocol import ChangeSource, Offset


class HeldRead(NamedTuple):
    batch: Batch
    read_at: Offset
    then: Callable[[], None]


class SnapshotWindow:
    def __init__(self, source: ChangeSource) -> None:
        self.source = source
        self.held: HeldRead | None = None

    def hold(self, batch: Batch, then: Callable[[], None] = lambda: None) -> None:
        """`then` records the progress, in the checkpoint that goes out with these writes."""
        self.held = HeldRead(batch, self.source.now(), then)

    def yield_to(self, newer: Batch) -> None:
        if self.held:
            self.held.batch.yield_to(newer)

    def drop(self) -> None:
        """Its job will read the rows again."""
        self.held = None

    def release(self, passed: Offset, batch: Batch) -> bool:
        """Into the batch, which must then be sent. False if it is too early."""
        if not (held := self.held) or not passed.covers(held.read_at):
            return False
        batch.absorb(held.batch)
        self.held = None
        held.then()
        return True
