"""What is done to a batch just before it is sent, once the changes behind it are visible."""

import time
from collections import Counter

from binsync.engine.jobs.fanout import Rebuilder
from binsync.engine.jobs.job_queue import JobQueue
from binsync.engine.pipeline.flights import Flights
from binsync.engine.pipeline.replica_gate import Gate
from binsync.engine.pipeline.shared_entries import SharedEntries
from binsync.engine.pipeline.shared_members import SharedMembers
from binsync.engine.plan.active_plan import ActivePlan
from binsync.engine.safeguards.holds import FailureWatch
from binsync.engine.safeguards.spellings import SpellingWatch
from binsync.errors import Outage
from binsync.mapping.joins.hot_rows import HotRows
from binsync.mapping.key_precedence import spare_data
from binsync.model.batch import Batch
from binsync.model.jobs import Recheck
from binsync.sinks.capabilities import CachesKeys
from binsync.source.protocol import Offset
from binsync.source.tables import TableLocked


class Finisher:
    def __init__(
        self, active: ActivePlan, jobs: JobQueue, flights: Flights, failures: FailureWatch, gate: Gate | None
    ) -> None:
        self.active, self.jobs, self.checkpoint = active, jobs, jobs.checkpoint
        self.failures, self.gate = failures, gate
        self.rebuilder, self.shared_entries = Rebuilder(active, jobs), SharedEntries(active, jobs, flights)
        self.hot_rows = HotRows(flights.sink.writer.batch_entries)
        self.shared_members = SharedMembers(active, jobs)
        self.store = writer if isinstance(writer := flights.sink.writer, CachesKeys) else None
        self.spellings: SpellingWatch | None = None

    def may_read(self, batch: Batch) -> bool:
        """Whether `finish` may read from the source, which must then show the batch's changes."""
        plan, members = self.active.plan, self.active.members
        return bool(batch.dirty or batch.failures or plan.conflicts.shapes or members.shared or members.sources)

    def finish(self, batch: Batch, touched: Offset | None) -> None:
        """Raises Held if it would do harm. `touched` is None until the stream has started."""
        active = self.active
        if batch.dirty:
            dirty = dict(batch.dirty)
            self.rebuilder.resolve(batch)
            if active.source.traits.repeats_order:  # Otherwise the next leader counts on the usual size, to overtake.
                self.hot_rows.note(dirty, batch)
        if batch.failures:
            self.failures.vet(Counter(letter.rule for letter in batch.letters()))
        if self.gate and touched:
            self.gate.admit(touched)
        if active.plan.conflicts.shapes:
            self.shared_entries.settle(batch)
        if active.members.shared:
            self.shared_members.settle(batch)
        if active.members.sources and self.store and not self.checkpoint.starved:
            self._vet_spellings(batch, self.store)
        if batch.stale or batch.signals:
            spare_data(batch, self.checkpoint)
        for form in [*batch.signals]:
            if form.kind == "wildcard" and (patterns := batch.signals.pop(form)):
                self.jobs.add_patterns(form, patterns, time.time())

    def recheck(self, job: Recheck, batch: Batch) -> None:
        """What `finish` had to leave for later. Raises TableLocked if it is still too early."""
        (self.shared_members if job.are_members else self.shared_entries).recheck(job, batch)
        self.jobs.finish(job)
        batch.serial = min(job.serial, batch.serial or job.serial)

    def _vet_spellings(self, batch: Batch, store: CachesKeys) -> None:
        # A reconcile forgets what the sink has noted, and a new plan has other outputs.
        is_forgotten = (job := self.checkpoint.reconcile) and job.phase == "prepare"
        if is_forgotten or not self.spellings or self.spellings.members is not self.active.members:
            self.spellings = SpellingWatch(self.active.members, store)
        try:
            if self.spellings.sources:
                self.spellings.vet(batch)
        except TableLocked as error:  # No job may take it for its own, and go on with a batch that is half finished.
            raise Outage(f"a set's key has a new spelling, and {error}") from None
