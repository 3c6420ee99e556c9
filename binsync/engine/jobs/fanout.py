"""Joined documents, read from MySQL when a row that they hold has changed.

Such a rule writes only what it has just read, so each write is newer than the one before, and no read needs holding.
A read may be ahead of the stream; the events in between then lead to the same documents again.
"""

from collections.abc import Sequence

from binsync.engine.jobs.job_queue import JobQueue
from binsync.engine.plan.active_plan import ActivePlan
from binsync.mapping.joins.watches import BY_KEY
from binsync.model.batch import Batch, Lookup
from binsync.model.jobs import Fanout
from binsync.model.schema import TableName
from binsync.model.values import Key
from binsync.source.tables import Joined, TableLocked

KEYS_PER_QUERY = 4000
STEP_ROWS = 1000  # A fan-out goes this far at a time, so that other changes wait for little.
READS_BY_KEY = 4  # Large documents take several reads; what these leave becomes a fan-out.


class Rebuilder:
    def __init__(self, active: ActivePlan, jobs: JobQueue) -> None:
        self.active, self.jobs = active, jobs

    def resolve(self, batch: Batch) -> None:
        """Turn the batch's dirty marks into writes. The changes behind them must be visible."""
        for lookup, dirty in batch.dirty.items():
            ordered = sorted(dirty)
            for first in range(0, len(ordered), KEYS_PER_QUERY):
                keys = ordered[first : first + KEYS_PER_QUERY]
                after = None
                try:
                    for _ in range(1 if lookup.path else READS_BY_KEY):
                        if not (after := self._rebuild(lookup, keys, after, len(keys) + STEP_ROWS, batch)):
                            break
                except TableLocked:
                    self.jobs.defer_rebuild(lookup, keys)
                    continue
                if after:
                    self.jobs.add_fanout(lookup, keys, after)
        if any(batch.dirty.values()):
            self.active.note_read()  # Even if it found nothing: a failover may lose what hid the rows.
        batch.dirty.clear()

    def step(self, job: Fanout, batch: Batch) -> None:
        """Fan-outs take turns, so that a small one doesn't wait for a large one."""
        lookup = Lookup(job.rule, TableName(*job.table), job.path)
        job.after = self._rebuild(lookup, job.keys, job.after, STEP_ROWS, batch)
        if job.after:
            self.jobs.put_last(job)
        else:
            self.jobs.finish(job)
        self.active.note_read()

    def _rebuild(self, lookup: Lookup, keys: Sequence[Key], after: Key | None, limit: int, batch: Batch) -> Key | None:
        """Returns where to go on, if there is more."""
        if (joined := self._joined(lookup, keys)) is None:
            return None  # The rule or its tables have changed, which has made it due.
        projection = self.active.reader.projection(lookup.table, lookup.rule)
        chunk = self.active.reader.read(projection, after, limit, joined=joined)
        projection.refresh(chunk.rows, batch)
        return chunk.next

    def _joined(self, lookup: Lookup, keys: Sequence[Key]) -> Joined | None:
        plan = self.active.plan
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
        return Joined(edges, table, (columns, keys))
