"""Entries that several rows give (see mapping/key_conflicts.py). Only one row can be in such an entry.

While there are several, a dead letter names them. When one gives the entry up, the others are read again.
MySQL is asked only about an entry that is deleted, or that a row takes while the sink holds it already.
"""

from collections import defaultdict

from binsync.engine.jobs.job_queue import JobQueue
from binsync.engine.pipeline.flights import Flights
from binsync.engine.plan.active_plan import ActivePlan
from binsync.engine.readback.expectation import Claim
from binsync.model.batch import FAILED, Address, Batch, entry_name
from binsync.model.checkpoint import DeadLetter
from binsync.model.job_requests import Repair, Scope
from binsync.model.jobs import CauseKind, Recheck
from binsync.sinks.capabilities import ReadsBack
from binsync.source.tables import TableLocked

ROWS_NAMED = 20


class SharedEntries:
    def __init__(self, active: ActivePlan, jobs: JobQueue, flights: Flights) -> None:
        self.active, self.jobs, self.flights, self.writer = active, jobs, flights, flights.sink.writer
        self.may_have_letters = flights.sink.state.letter_count() > 0

    def settle(self, batch: Batch) -> None:
        """Just before it is sent. The changes behind it must be visible."""
        for target in self.active.plan.conflicts.shapes.keys() & {*batch.writes, *batch.moves}:
            deleted = self._names(target, [address for address, body in batch.writes[target].items() if not body])
            if not (doubtful := deleted | self._names(target, self._occupied(target, batch))):
                continue
            try:
                self._examine(batch, target, doubtful, deleted)
            except TableLocked:
                self._defer(batch, target, doubtful)

    def recheck(self, job: Recheck, batch: Batch) -> None:
        self._examine(batch, job.target, set(job.entries), set(job.entries), job.serial)

    def _examine(
        self, batch: Batch, target: str, doubtful: set[str], deleted: set[str], serial: int | None = None
    ) -> None:
        claims: defaultdict[str, dict[object, Claim]] = defaultdict(dict)
        for found in self.active.expectation.claims_by_name(target, doubtful):
            for claim in found:
                claims[entry_name(claim.address)][claim.row] = claim
        for name in doubtful:
            self._list(batch, target, name, list(claims[name].values()))
        for claim in (claim for name in deleted for claim in claims[name].values()):
            if claim.body and claim.key:
                binding = claim.binding
                self.jobs.add_reclaim(binding.name, binding.table, claim.key, serial or batch.serial)

    def _defer(self, batch: Batch, target: str, names: set[str]) -> None:
        if self.jobs.has_room():
            self.jobs.add_recheck(target, names, False, batch.serial)
            return
        plan, reason = self.active.plan, "many shared entries changed while a table was locked"
        outputs = ((it.name, out) for it in self.active.expectation.bindings(plan.rules) for out in it.documents)
        rules = {rule for rule, out in outputs if out.target == target} & {rule for rule, _ in plan.conflicts.writers}
        self.jobs.require(Repair(rules, CauseKind.TOO_MANY_JOBS, reason, Scope.DATA, batch.serial))

    def _names(self, target: str, addresses: list[Address]) -> set[str]:
        return {name for name in map(entry_name, addresses) if self.active.plan.conflicts.may_be_shared(target, name)}

    def _occupied(self, target: str, batch: Batch) -> list[Address]:
        """Of the entries that rows have taken or left, those that another row may hold."""
        may_be_shared, occupied, unknown = self.active.plan.conflicts.may_be_shared, [], []
        flying = set[Address]().union(*(flight.batch.writes.get(target, ()) for flight in self.flights.flying))
        for address, rows in batch.moves[target].items():
            if rows > 1 or address in flying:
                occupied.append(address)
            elif may_be_shared(target, entry_name(address)):
                unknown.append(address)
        if unknown and isinstance(self.writer, ReadsBack):
            return occupied + self.writer.taken(target, unknown, self.jobs.checkpoint.reconcile)
        return occupied + unknown

    def _list(self, batch: Batch, target: str, name: str, claims: list[Claim]) -> None:
        """The letter has an address that holds nothing, since the next write of the entry itself would clear it."""
        address = f"binsync:{self.active.plan.config.name}:shared:{name}"
        if len(claims) < 2:
            if self.may_have_letters:
                batch.writes[target][address] = None
            return
        rows = " and ".join(f"{each.binding.table.name} ({', '.join(each.key or ())})" for each in claims[:ROWS_NAMED])
        first, self.may_have_letters = claims[0], True
        batch.writes[target][address] = FAILED
        batch.failures[target, address] = DeadLetter(
            rule=first.binding.name,
            table=first.binding.table.name,
            key=first.key or (),
            target=target,
            entry=address,
            reason=f"{len(claims):,} rows give `{name}`, which holds only the last one written: {rows}; tell them "
            "apart in the template, by {_table}, {_db} or a separator that the values lack",
        )
