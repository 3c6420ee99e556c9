"""The one way in which a sink is made right when the log can't do it: copy the tables, and sweep what is left."""

import time
from dataclasses import replace

import structlog

from binsync.engine.jobs import job_queue
from binsync.engine.jobs.restores import loading_rules
from binsync.engine.jobs.snapshot_window import SnapshotWindow
from binsync.engine.jobs.throttle import Pace
from binsync.engine.plan.ownership import footprint, rule_states
from binsync.engine.plan.plan import Plan
from binsync.engine.redis import streams
from binsync.engine.runtime.catch_up import refused_switches
from binsync.model.batch import Batch
from binsync.model.checkpoint import Checkpoint, Reconcile
from binsync.model.schema import TableName
from binsync.sinks.protocol import OwnedByRule
from binsync.source.snapshot.chunks import estimate_rows

SHORTEST_REST, LONGEST_REST = 0.2, 60

log = structlog.get_logger()


def footprints(plan: Plan, checkpoint: Checkpoint) -> OwnedByRule:
    """A paused rule keeps its data, so only its cached keys are swept."""
    stored = {rule: checkpoint.rules[rule] for rule in plan.bindings}
    return {
        rule: replace(footprint(plan, rule), mirrored=() if state.paused else state.mirrored, cached=state.cached)
        for rule, state in stored.items()
    }


class Reconciler:
    def __init__(self, window: SnapshotWindow) -> None:
        self.window, self.outbox = window, window.outbox
        self.checkpoint, self.sink = window.outbox.checkpoint, window.outbox.sink
        self.footprints: OwnedByRule = {}
        self.pace = Pace(window.plan.config.source.backfill_rows_per_second, self.sink.batch_entries)
        self.started_at = time.monotonic()
        self.rests_until: dict[str, float] = {}

    def step(self) -> bool:
        """False if there is nothing to do now."""
        job = self.checkpoint.reconcile
        if job is None:
            return self._start()
        if job.phase == "prepare":
            self._prepare(job)
        elif job.tables and not self.pace.allows(time.monotonic()):
            return False
        elif job.tables:
            self._copy(job)
        else:
            self._sweep(job)
        self.outbox.unsaved = True
        return True

    def _start(self) -> bool:
        checkpoint, now = self.checkpoint, time.monotonic()
        ready = [rule for rule in checkpoint.due if rule in self.footprints and self.rests_until.get(rule, 0) <= now]
        if checkpoint.restored:
            loading = loading_rules(self.window.plan, checkpoint)
            ready = [rule for rule in ready if rule not in loading]
        if not ready:
            return False
        # Where a row gives up an entry, only a copy of the other rules can tell whether one of theirs gives it too.
        for rule in sorted(self.window.plan.conflicts.with_rivals(ready).difference(ready)):
            serial = min(checkpoint.due[each].serial for each in ready)
            job_queue.require_reconcile(checkpoint, [rule], "it shares entries", spares_cache=True, serial=serial)
            ready.append(rule)
        epoch = self.window.stamp.epoch = self.outbox.advance_clock(leap=True)
        checkpoint.reconcile = Reconcile(causes={rule: checkpoint.due.pop(rule) for rule in ready}, epoch=epoch)
        self.started_at = now
        for rule, cause in checkpoint.reconcile.causes.items():
            log.info("reconciling", rule=rule, cause=cause.reason)
        return True

    def _prepare(self, job: Reconcile) -> None:
        if not job.scan:
            self.outbox.drain()
        if not self.sink.prepare(job, self.footprints, self.checkpoint):
            return
        plan = self.window.plan
        copied = [binding for rule in job.causes for binding in plan.bindings[rule] if binding.documents]
        copied = [] if self.checkpoint.starved else copied
        job.phase, job.tables = "copy", [(binding.name, *binding.table.name) for binding in copied]
        job.estimate = sum(estimate_rows(plan.session, binding.table.name) for binding in copied)
        self.outbox.drain()

    def _copy(self, job: Reconcile) -> None:
        rule, *name = job.tables[0]
        table = TableName(*name)
        if table not in self.window.plan.tables:  # It was dropped, which has made the rule due again.
            job.tables, job.after = job.tables[1:], None
            return
        projection, batch, started = self.window.projection(table, rule), Batch(), time.monotonic()
        chunk = self.window.read(projection, job.after, self.pace.chunk_rows)
        self.pace.note(len(chunk.rows), started, time.monotonic() - started)
        projection.copy(chunk.rows, batch)
        self.window.member_resolver.keep_highest(projection, chunk.rows, batch)
        count, following = len(chunk.rows), chunk.next

        def advance() -> None:
            job.copied, job.after = job.copied + count, following
            job.tables = job.tables if following else job.tables[1:]
            log.info(
                "copying", rule=rule, rows=job.copied, of=max(job.estimate, job.copied) if job.tables else job.copied
            )

        self.window.hold(batch, advance)

    def _sweep(self, job: Reconcile) -> None:
        checkpoint = self.checkpoint
        self.outbox.drain()
        if job.phase != "sweep":
            streams.retry_refused(self.window.plan, job.causes, self.outbox)
            self.sink.state.forget_letters(job.causes, before=job.epoch)
            job.phase = "sweep"
        if not self.sink.sweep(job, self.footprints, checkpoint):
            return
        checkpoint.reconcile = None
        now, today = time.monotonic(), rule_states(self.window.plan)
        for rule in job.causes:
            if rule not in checkpoint.due and not (checkpoint.starved or today[rule].paused):
                lasting = checkpoint.rules[rule].model_dump(include={"kept", "may_fail"})
                checkpoint.rules[rule] = today[rule].model_copy(update=lasting)
                checkpoint.confirmed[:] = [other for other in checkpoint.confirmed if other != rule]
            # A rule with ever new causes gets at most half of the time.
            self.rests_until[rule] = now + min(max(now - self.started_at, SHORTEST_REST), LONGEST_REST)
        self.footprints = footprints(self.window.plan, checkpoint)
        self.outbox.drain()
        for cause in refused_switches(checkpoint):
            log.error("not switched", cause=cause)
        log.info("reconciled", rules=list(job.causes), rows=job.copied, seconds=round(now - self.started_at, 1))
