"""Rows read from a table, on their way into the stream (after DBLog, arXiv 2010.12597).

A SELECT sees at least all that the stream has passed, and at most what the server had executed once it returned.
So its rows are held until the stream has passed that too, and those that the stream wrote meanwhile are dropped.
Only one read is held at a time: of two, the older could land last.
"""

from collections.abc import Callable

from binsync.engine.pipeline.writer import Outbox
from binsync.engine.plan.plan import Plan
from binsync.engine.readback.expectation import Expectation
from binsync.mapping.rendering import Stamp
from binsync.model.batch import Batch
from binsync.source.server.gtid import GtidSet


class SnapshotWindow:
    def __init__(self, plan: Plan, outbox: Outbox, stamp: Stamp) -> None:
        self.outbox, self.stamp = outbox, stamp
        self.read_at = GtidSet()
        self.then: Callable[[], None] = lambda: None
        self.use(plan)

    def use(self, plan: Plan) -> None:
        """What is held was read with the old columns, so it is read again."""
        self.plan, self.outbox.held = plan, None
        self.expectation = Expectation(plan, self.stamp)
        self.tables, self.member_resolver = self.expectation.tables, self.expectation.member_resolver
        self.projection, self.read = self.tables.projection, self.tables.read

    def hold(self, batch: Batch, then: Callable[[], None]) -> None:
        """`then` records the progress, in the checkpoint that goes out with these writes."""
        self.outbox.held, self.then, self.read_at = batch, then, self.outbox.server.executed()

    def release(self, passed: GtidSet) -> bool:
        outbox = self.outbox
        if outbox.held is None or not passed.covers(self.read_at):
            return False
        outbox.batch.absorb(outbox.held)
        outbox.held = None
        self.then()
        outbox.flush()
        return True
