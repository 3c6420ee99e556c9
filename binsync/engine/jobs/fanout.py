"""Joined documents, read from MySQL when a row that they hold has changed.

Such a rule writes only what it has just read, so each write is newer than the one before, and no read needs holding.
A read may be ahead of the stream; the events in between then lead to the same documents again.
"""

from collections.abc import Sequence

from binsync.engine.jobs import job_queue
from binsync.engine.jobs.snapshot_window import SnapshotWindow
from binsync.mapping.joins.watches import BY_KEY
from binsync.model.batch import Batch, Lookup
from binsync.model.checkpoint import Fanout
from binsync.model.schema import TableName
from binsync.model.values import Key
from binsync.source.snapshot import literals
from binsync.source.snapshot.children import leading_to

KEYS_PER_QUERY = 4000
STEP_ROWS = 1000  # A fan-out goes this far at a time, so that other changes wait for little.
READS_BY_KEY = 4  # Large documents take several reads; what these leave becomes a fan-out.


class Rebuilder:
    def __init__(self, window: SnapshotWindow) -> None:
        self.window, self.outbox, self.checkpoint = window, window.outbox, window.outbox.checkpoint

    def resolve(self, batch: Batch) -> None:
        """Turn the batch's dirty marks into writes. The changes behind them must be visible."""
        for lookup, dirty in batch.dirty.items():
            ordered = sorted(dirty)
            for first in range(0, len(ordered), KEYS_PER_QUERY):
                keys = ordered[first : first + KEYS_PER_QUERY]
                after = None
                for _ in range(1 if lookup.path else READS_BY_KEY):
                    if not (after := self._rebuild(lookup, keys, after, len(keys) + STEP_ROWS, batch)):
                        break
                if after:
                    job_queue.add_fanout(self.checkpoint, lookup, keys, after)
        if any(batch.dirty.values()):
            self._note_read()
        batch.dirty.clear()

    def step(self) -> bool:
        """One step of one fan-out. They take turns, so that a small one doesn't wait for a large one."""
        fanouts = self.checkpoint.fanouts
        if not fanouts:
            return False
        if binlog := self.outbox.binlog:  # Or the read could bring back a row whose delete is in the batch.
            self.outbox.server.await_visible(binlog.transactions.touched())
        job: Fanout = fanouts[0]
        lookup = Lookup(job.rule, TableName(*job.table), job.path)
        job.after = self._rebuild(lookup, job.keys, job.after, STEP_ROWS, self.outbox.batch)
        fanouts[:] = [*fanouts[1:], job] if job.after else fanouts[1:]
        self._note_read()
        self.outbox.flush()
        return True

    def _note_read(self) -> None:
        """Also after a read that found nothing: a failover may lose the transaction that hid the rows."""
        self.checkpoint.read_at = str(self.outbox.server.executed())

    def _rebuild(self, lookup: Lookup, keys: Sequence[Key], after: Key | None, limit: int, batch: Batch) -> Key | None:
        """Returns where to go on, if there is more."""
        if (condition := self._condition(lookup, keys)) is None:
            return None  # The rule or its tables have changed, which has made it due.
        projection = self.window.projection(lookup.table, lookup.rule)
        chunk = self.window.read(projection, after, limit, condition=condition)
        projection.refresh(chunk.rows, batch)
        return chunk.next

    def _condition(self, lookup: Lookup, keys: Sequence[Key]) -> str | None:
        plan = self.window.plan
        if not any(each.name == lookup.rule and each.joins for each in plan.bindings_on(lookup.table)):
            return None
        watch = plan.lookups.get(lookup._replace(path=lookup.path.removesuffix(BY_KEY)))
        edges = watch.edges if watch else ()
        if lookup.path and not watch:
            return None
        if not edges or lookup.path.endswith(BY_KEY):
            table = edges[-1].child if edges else plan.tables[lookup.table]
            columns = table.key
        else:
            table, columns, edges = edges[-1].parent, edges[-1].parent_columns, edges[:-1]
        if any(len(key) != len(columns) for key in keys):
            return None
        return leading_to(edges, literals.matching([table.column(name) for name in columns], keys))
