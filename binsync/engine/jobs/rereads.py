"""Reading some rows again: those that were logged in part, renumbered by a cascade, or set aside."""

import functools

from binsync.engine.jobs.job_queue import JobQueue
from binsync.engine.jobs.snapshot_window import SnapshotWindow
from binsync.engine.pipeline.outbox import Outbox
from binsync.engine.plan.active_plan import ActivePlan
from binsync.model.batch import Batch
from binsync.model.checkpoint import CauseKind, Reread
from binsync.model.job_requests import Repair, Scope
from binsync.model.schema import Table, TableName
from binsync.model.values import Key

LIMIT = 1000


class Rereader:
    def __init__(self, active: ActivePlan, jobs: JobQueue, outbox: Outbox, window: SnapshotWindow) -> None:
        self.active, self.jobs, self.outbox, self.window = active, jobs, outbox, window
        self.after: Key | None = None  # Within the first job,
        self.read_as: Table | None = None  # in the key of this definition.

    def step(self, job: Reread) -> None:
        table, plan, reader = TableName(*job.table), self.active.plan, self.active.reader
        known = {column.name.lower() for column in plan.tables[table].columns} if table in plan.tables else set()
        has_documents = any(binding.documents for binding in plan.bindings_on(table))
        if not has_documents or not known.issuperset(map(str.lower, job.columns)):
            self.jobs.require(Repair(plan.rules_on(table), CauseKind.DDL, f"{table} changed", Scope.DATA, job.serial))
            self._go_on(job, None)
            return
        self.outbox.begin_epoch(leap=False)
        projection, batch = reader.projection(table), Batch(serial=job.serial)
        if projection.table != self.read_as:
            self.after, self.read_as = None, projection.table
        chunk = reader.read(projection, self.after, LIMIT, (job.columns, job.keys))
        if job.reclaims:
            projection.copy(chunk.rows, batch)
            for writes in batch.writes.values():
                for address in [address for address, body in writes.items() if body is None]:
                    del writes[address]
        else:
            projection.restate(chunk.rows, batch)
        self.window.hold(batch, functools.partial(self._go_on, job, chunk.next))

    def _go_on(self, job: Reread, after: Key | None) -> None:
        self.after = after
        if after is None:
            self.jobs.finish(job)
