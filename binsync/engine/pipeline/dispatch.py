"""Applies the log's entries: rows go to the batch, and whatever changed rows without events becomes a job."""

import re
from collections.abc import Callable, Iterable
from itertools import groupby
from operator import itemgetter

from binsync.engine.jobs import job_queue
from binsync.engine.jobs.restores import note_ddl
from binsync.engine.pipeline.table_route import Route
from binsync.engine.pipeline.writer import Outbox
from binsync.engine.plan.plan import Plan
from binsync.engine.redis import streams
from binsync.errors import Unfit
from binsync.mapping.foreign_keys.cascades import lowered
from binsync.mapping.rendering import Stamp
from binsync.model.checkpoint import Checkpoint
from binsync.model.schema import TableName
from binsync.source.binlog import events, rows
from binsync.source.binlog.events import TABLE_ID_AND_FLAGS
from binsync.source.binlog.transactions import Entry, Gap, Prepared
from binsync.source.ddl.statement_text import UNREADABLE, effects, readings
from binsync.source.ddl.statements import Effect

ROUTES_KEPT = 5000
UNIQUE = re.compile(r"\bUNIQUE\b", re.IGNORECASE)

first, second = itemgetter(0), itemgetter(1)


class Follower:
    def __init__(self, plan: Plan, outbox: Outbox, stamp: Stamp, replan: Callable[[], None]) -> None:
        self.outbox, self.stamp, self.replan = outbox, stamp, replan
        self.checkpoint: Checkpoint = outbox.checkpoint
        self.logged: set[str] = set()  # Restored tables of which a row has come.
        self.use(plan)

    def use(self, plan: Plan) -> None:
        self.plan, self.has_streams = plan, bool(streams.fed_rules(plan))
        self.routes: dict[bytes, Route | Gap | None] = {}

    def apply(self, entries: list[Entry]) -> None:
        if self.has_streams and (binlog := self.outbox.binlog):
            streams.apply_each(entries, binlog.transactions.taken_ends, self._apply, lambda: self.plan, self.outbox)
        else:
            self._apply(entries)
        self.checkpoint.clock += len(entries)

    def _apply(self, entries: list[Entry]) -> None:
        outbox = self.outbox
        for table_map, group in groupby(entries, first):
            if table_map is None:
                for _, what in group:
                    self._note(what)
                continue
            try:
                route = self.routes[table_map[TABLE_ID_AND_FLAGS:]]
            except KeyError:
                route = self._route(table_map)
            if isinstance(route, Route):
                row_events = list(map(second, group))
                outbox.size += sum(map(len, row_events)) if route.projection.logged or self.has_streams else 0
                route.apply(row_events, outbox.batch)
            elif route:
                self._note(route)

    def _route(self, table_map: bytes) -> Route | Gap | None:
        if len(self.routes) >= ROUTES_KEPT:
            self.routes.clear()
        plan, route = self.plan, None
        name = plan.spelling(rows.table_name(table_map))
        if str(name) in self.checkpoint.restored:
            self.logged.add(str(name))
        try:
            if plan.graph.below(name) or any(rule in plan.bindings for rule in plan.rules_using(name)):
                route = Route(table_map, name, plan, self.stamp, self.checkpoint)
                route.decode = self.outbox.counters.counting(route.decode, plan.rules_using(name))
        except Unfit as error:
            gap = Gap(f"rows of {name} were logged in a form that doesn't fit: {error}", frozenset([table_map]))
            self.routes[table_map[TABLE_ID_AND_FLAGS:]] = gap
            return gap
        self.routes[table_map[TABLE_ID_AND_FLAGS:]] = route
        return route

    def _note(self, what: Gap | Prepared | events.Statement) -> None:
        if isinstance(what, Prepared):
            self._apply(what.entries)
        elif isinstance(what, Gap):
            names = None if what.table_maps is None else map(rows.table_name, what.table_maps)
            self._rows_changed(names, what.reason)
        else:
            self._statement(what)

    def _rows_changed(self, names: Iterable[TableName] | None, reason: str) -> None:
        plan = self.plan
        if names is None:
            job_queue.require_reconcile(self.checkpoint, job_queue.active_rules(self.checkpoint), reason)
        for table in (each for name in names or () for each in plan.graph.descendants(plan.spelling(name))):
            job_queue.require_reconcile(self.checkpoint, plan.rules_using(table), reason)

    def _statement(self, statement: events.Statement) -> None:
        texts = readings(statement, self.plan.catalog.collations)
        for text, effect in zip(texts, effects(statement, texts, self.plan.catalog.ignores_case), strict=True):
            note_ddl(self.plan, self.checkpoint, effect, text, statement.seconds)
            if effect.tables and UNIQUE.search(text):
                self._unique_key_added(effect.tables)
            self._changed(effect)

    def _unique_key_added(self, tables: Iterable[TableName]) -> None:
        """A template's key may have been missing for a while, so that two rows shared an entry."""
        for binding in (each for name in tables for each in self.plan.bindings_on(self.plan.spelling(name))):
            named = (each.address.columns for each in binding.documents if not (each.form and each.routing))
            if any({*binding.table.key} - {*columns} for columns in named):
                job_queue.require_reconcile(
                    self.checkpoint, [binding.name], "a unique key was added", spares_cache=True
                )

    def _changed(self, effect: Effect) -> None:
        plan, relevant = self.plan, False
        if effect.is_write or effect.written:
            self._rows_changed(effect.written or None, "a write was logged as a statement")
        for logged, columns in effect.tables.items():
            name = plan.spelling(logged)
            if UNREADABLE in str(name):
                self._rows_changed(None, "DDL named a table in a character set that binsync can't decode")
            # A cascade may have run through a name or a foreign key that is gone again, and that no plan has seen.
            elif (columns is None and not effect.creates_empty) or effect.adds_cascade:
                self._rows_changed([name], f"DDL changed {name}")
            elif columns:
                job_queue.require_reconcile(self.checkpoint, plan.affected({name: columns}), f"DDL changed {name}")
            relevant |= bool(plan.rules_using(name) or plan.graph.below(name) or UNREADABLE in str(name))
        # Today's tables say nothing of those that a pattern once matched, so these go by the patterns.
        for rule, pattern in plan.patterns.items():
            dropped = any(
                pattern.matches_database(name, plan.catalog.ignores_case) for name in effect.dropped_databases
            )
            named = effect.mentions and any(pattern.matches_table(name, True) for name in effect.mentions)
            if dropped or named:
                job_queue.require_reconcile(self.checkpoint, [rule], "a statement may have changed its table")
                relevant = True
        databases, words = lowered(effect.dropped_databases), effect.mentions or ()
        others = [*(key.parent for key in plan.graph.keys), *plan.included]
        named_others = [name for name in others if name.database.lower() in databases or name.table.lower() in words]
        self._rows_changed(named_others, "a statement may have changed a table that it depends on")
        if relevant or named_others:
            self.replan()
