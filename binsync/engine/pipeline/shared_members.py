"""Members of sets that several rows can give (see readback/members.py), as a batch is sent."""

from binsync.engine.jobs.job_queue import JobQueue
from binsync.engine.plan.active_plan import ActivePlan
from binsync.model.batch import FAILED, KEYSPACE, Batch, Writes
from binsync.model.job_requests import Repair, Scope
from binsync.model.jobs import CauseKind, Recheck
from binsync.source.tables import TableLocked


class SharedMembers:
    def __init__(self, active: ActivePlan, jobs: JobQueue) -> None:
        self.active, self.jobs = active, jobs

    def settle(self, batch: Batch) -> None:
        """A member that a locked table may give stays as it is in the sink, until a job can recount it."""
        writes: Writes = {}
        while True:
            try:
                if self.active.members.recount(batch.writes[KEYSPACE]):
                    self.active.note_read()
                break
            except TableLocked as error:
                writes |= self._defer(batch, error)
        batch.writes[KEYSPACE].update({address: body for address, body in writes.items() if body == FAILED})

    def recheck(self, job: Recheck, batch: Batch) -> None:
        writes: Writes = dict.fromkeys(self.active.members.doubtful(dict.fromkeys(job.entries)))
        self.active.members.recount(writes)
        self.active.note_read()
        # The others are one row's again, since a rule or a table has changed.
        if len(writes) < len(job.entries):
            self._copy({each.binding.name for each in self.active.members.sources}, job.serial)
        batch.writes[KEYSPACE] = writes | batch.writes[KEYSPACE]

    def _defer(self, batch: Batch, error: TableLocked) -> Writes:
        """Returns the writes that it has taken out of the batch."""
        members, writes = self.active.members, batch.writes[KEYSPACE]
        sources = [each for each in members.shared if each.binding.table.name in error.names]
        waiting = [at for at, member in members.doubtful(writes).items() if any(it.may_give(member) for it in sources)]
        taken = {address: writes.pop(address) for address in waiting}
        if self.jobs.has_room() and FAILED not in taken.values():  # A recount would clear a failed row's letter.
            self.jobs.add_recheck(KEYSPACE, waiting, True, batch.serial)
        else:
            gives = (it for member in members.doubtful(taken).values() for it in members.shared if it.may_give(member))
            self._copy({each.binding.name for each in gives}, batch.serial)
        return taken

    def _copy(self, rules: set[str], serial: int | None) -> None:
        reason = "members of its sets changed while a table was locked"
        self.jobs.require(Repair(rules, CauseKind.TOO_MANY_JOBS, reason, Scope.DATA, serial))
