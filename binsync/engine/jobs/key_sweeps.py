"""Deleting the cached keys of some templates: all of them, or those whose rows are gone."""

import functools
import time
from collections.abc import Iterator

import structlog

from binsync.engine.jobs.job_queue import JobQueue
from binsync.engine.jobs.throttle import Pace, Rests
from binsync.engine.monitoring import repairs
from binsync.engine.pipeline.outbox import Outbox
from binsync.engine.plan.active_plan import ActivePlan
from binsync.engine.plan.ownership import owned_keys
from binsync.errors import MALFORMED
from binsync.mapping.binding import Binding
from binsync.mapping.cached_keys import KeyOwners
from binsync.model.job_requests import Repair
from binsync.model.jobs import CauseKind, KeySweep
from binsync.model.schema import Table
from binsync.model.values import Key, Row, key_text
from binsync.sinks.capabilities import CachesKeys
from binsync.source.protocol import Offset

log = structlog.get_logger()


class KeySweeper:
    def __init__(self, active: ActivePlan, jobs: JobQueue, outbox: Outbox) -> None:
        self.active, self.jobs, self.outbox, self.checkpoint = active, jobs, outbox, jobs.checkpoint
        self.rests, self.turns, self.led_since = Rests(), 0, time.time()
        self.pace = Pace(active.plan.config.source.backfill_rows_per_second, outbox.sink.writer.batch_entries)

    def step(self, passed: Offset) -> bool:
        """Whether there is more to do at once. Rules take turns."""
        # A rule runs one sweep at a time, so that later causes share the next. Else they would pile up.
        firsts = {job.rule: job for job in reversed(self.checkpoint.key_sweeps)}.values()
        may_read = self.pace.allows(time.monotonic())
        ready = [job for job in firsts if self.rests.allows(job.rule) and (may_read or not job.pruned)]
        locked = self.active.source.tables.locked()
        ready = [job for job in ready if not (job.pruned and any(name in locked for name in job.tables))]
        # Whether a key is one row's is judged by today's tables, so the stream must have passed the DDL behind them.
        if not (ready and passed.covers(self.active.plan.read_until)):
            return False
        self.turns += 1
        job, store = ready[self.turns % len(ready)], self.outbox.sink.writer
        if not isinstance(store, CachesKeys) or job.rule not in self.active.plan.bindings:
            self.jobs.require(Repair([job.rule], job.kind, job.reason, serial=job.serial))
            self.jobs.finish(job)
        else:
            self._sweep(job, store)
        self.outbox.note_change()
        return True

    def _sweep(self, job: KeySweep, store: CachesKeys) -> None:
        stored = self.checkpoint.rules[job.rule]
        if not job.started_at:
            job.started_at = time.time()
            if job.wiped and job.kind is not CauseKind.CASCADE:  # DDL may have changed what the templates can give.
                job.wiped = sorted({*job.wiped, *self._former(job.rule)})
            # Else a key could be filled from an old row behind the scan. A counter needs a new value.
            self.outbox.begin_epoch(leap=False)
        step = store.sweep_keys(job, functools.partial(self._kept, job), self.checkpoint)
        job.scan, job.deleted = step.place or job.scan, job.deleted + step.deleted
        if step.is_done:
            self.jobs.finish(job)
            former = self._former(job.rule).intersection(job.wiped)
            stored.cached = [pattern for pattern in stored.cached if pattern not in former]
            self.rests.begin(job.rule, time.time() - max(job.started_at, self.led_since))  # An outage isn't work.
            log.info("repaired", **repairs.finish(repairs.of_scoped(job), self.checkpoint, self.outbox.counters))

    def _former(self, rule: str) -> set[str]:
        return set(self.checkpoint.rules[rule].cached).difference(owned_keys(self.active.plan, rule).cached)

    def _kept(self, job: KeySweep, names: list[str]) -> set[str]:
        """Those that each template which fits them traces to an unchanged row."""
        kept, lost, tables = set[str](), set[str](), set(job.tables)
        names = [name for name in names if name.isprintable()]
        bindings = [each for each in self.active.plan.bindings[job.rule] if each.table.name in tables]
        for binding in bindings if names and len(bindings) == len(tables) else ():
            templates = (key for output in binding.invalidations for key in output.keys if not key.is_respelled)
            for owners in (KeyOwners(key, binding.table) for key in templates if key.pattern in job.pruned):
                if fitting := set(filter(owners.fits, names)):
                    given = self._given(job, binding, owners, fitting) if owners.columns else set()
                    kept, lost = kept | given, lost | (fitting - given)
        return kept - lost

    def _given(self, job: KeySweep, binding: Binding, owners: KeyOwners, names: set[str]) -> set[str]:
        table, where = binding.table, binding.where
        suspects = {
            column.name: {value for name, value in job.suspects if name == column.name.lower()}
            for column in table.columns
        }
        needed = [*owners.template.columns, *(where.columns if where else ())]
        columns = list(dict.fromkeys([*needed, *(name for name in suspects if suspects[name])]))
        watched = [(at, suspects[name]) for at, name in enumerate(columns) if suspects[name]]
        candidates = {name: keys for name in names if (keys := owners.candidates(name))}
        rows = self._rows(
            job, table, columns, owners.columns, sorted({key for keys in candidates.values() for key in keys})
        )
        unchanged = (
            row
            for row in rows
            if not any((None if row[at] is None else key_text(row[at])) in values for at, values in watched)
        )
        positions = {name: at for at, name in enumerate(columns)}
        return set(filter(owners.given_by(unchanged, positions, where), candidates))

    def _rows(self, job: KeySweep, table: Table, columns: list[str], by: Key, keys: list[Key]) -> Iterator[Row]:
        after = None
        while keys:
            started = time.monotonic()
            try:
                chunk = self.active.source.tables.read(table, columns, after, len(keys), (by, keys))
            except MALFORMED:  # A column has changed its type, and the stream has yet to reach the DDL.
                return
            job.read += len(chunk.rows)
            self.pace.note(len(chunk.rows), started, time.monotonic() - started)
            yield from chunk.rows
            if (after := chunk.next) is None:
                return
