"""One lane's rules, applied to the tables as the catalog has them now."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from binsync.config.lanes import lane_rules
from binsync.config.model import Config, Rule
from binsync.config.tables import table_pattern
from binsync.engine.plan.fingerprints import definitions
from binsync.engine.plan.holds import Hold
from binsync.errors import Problem, Unfit
from binsync.mapping import reduction
from binsync.mapping.binding import Binding, field_names
from binsync.mapping.expressions.virtual_columns import require_computable
from binsync.mapping.fields import Misfit
from binsync.mapping.foreign_keys import links as linking
from binsync.mapping.foreign_keys.cascades import CascadeGraph, Effects, acts, lowered
from binsync.mapping.foreign_keys.references import Links, Reference
from binsync.mapping.joins.edges import Edge
from binsync.mapping.joins.watches import Watch, watches_of
from binsync.mapping.key_conflicts import KeyConflicts
from binsync.mapping.shards import Sharding
from binsync.model.batch import Lookup
from binsync.model.checkpoint import Checkpoint
from binsync.model.lane_id import LaneId
from binsync.model.schema import SYSTEM_SCHEMAS, ForeignKey, Table, TableName, suggestion
from binsync.sinks.registry import sink_kind
from binsync.source.protocol import ChangeSource


class Plan:
    def __init__(
        self,
        config: Config,
        lane: LaneId,
        source: ChangeSource,
        checkpoint: Checkpoint | None = None,
        holds: Mapping[str, Hold] | None = None,
    ) -> None:
        self.config, self.lane, self.source, self.holds = config, lane, source, holds or {}
        self.definitions = definitions(config, lane)
        self.spelled_by_table = {
            rule
            for rule, stored in (checkpoint.rules.items() if checkpoint else ())
            if stored.spelled_by_table and stored.definition == self.definitions.get(rule)
        }
        self.as_of = source.now()
        source.await_visible(self.as_of)
        self.catalog, self.dialect = source.tables, source.tables.dialect
        self.rules, self.sharding = lane_rules(config, lane), Sharding(lane.shard, tuple(config.source.shards))
        self.patterns = {name: rule.tables(source.address.database) for name, rule in self.rules.items()}
        self.places = {rule: place for place, rule in enumerate(self.rules)}
        self.wild = [rule for rule, pattern in self.patterns.items() if not pattern.exact]
        self.naming: defaultdict[TableName, list[str]] = defaultdict(list)  # The other rules, by folded name.
        for rule, pattern in self.patterns.items():
            if pattern.exact:
                self.naming[self.fold(pattern.exact)].append(rule)
        self.tables: dict[TableName, Table] = {}
        self.bindings: dict[str, list[Binding]] = {}  # Of the rules that fit, whole or reduced.
        self.reduced: dict[tuple[str, TableName], Rule] = {}
        # Tables of a pattern that don't fit while others do: those that have never fitted, and those that once did.
        self.skipped: defaultdict[str, dict[TableName, Problem]] = defaultdict(dict)
        self.paused_tables: defaultdict[str, dict[TableName, Problem]] = defaultdict(dict)
        self.misfits: dict[str, Problem] = {}  # Of the rules that don't fit whole, though this lane may not mind.
        self.paused: dict[str, Problem] = {}  # Of those that can't serve all their outputs in this lane.
        self.denied: set[str] = set()  # The misfits that are the server's fault, not the config's.
        self.links: dict[TableName, Links | None] = {}
        self.kind = sink_kind(config, lane.sink)
        self.links_output = self.kind.links_output(config.name, lane)
        self.included: defaultdict[TableName, set[str]] = defaultdict(set)  # Folded; paused rules' too.
        self._bind_rules(checkpoint)
        self.graph = CascadeGraph(self._with_ancestors(), self._sees)
        if self.links_output:
            self._link_tables()
        self.targets = self._define_targets()
        self.conflicts = KeyConflicts(each for rule in self.rules for each in self.bindings.get(rule, ()))
        self.lookups: dict[Lookup, Watch] = {watch.lookup: watch for watch in self._watches()}
        self.read_until = source.now()  # Covers all DDL that these tables show.

    def renewed(self, checkpoint: Checkpoint | None, holds: Mapping[str, Hold]) -> "Plan":
        """From the catalog as it is now."""
        return Plan(self.config, self.lane, self.source, checkpoint, holds)

    def edited(self, checkpoint: Checkpoint | None) -> set[str]:
        """The rules that haven't run as they are now written."""
        stored = {name: rule.definition for name, rule in checkpoint.rules.items()} if checkpoint else {}
        return {name for name, definition in self.definitions.items() if stored.get(name) != definition}

    def has_pauses(self) -> bool:
        return bool(self.paused) or any(self.paused_tables.values())

    def fold(self, name: TableName) -> TableName:
        return TableName(name.database.lower(), name.table.lower()) if self.catalog.ignores_case else name

    def spelling(self, name: TableName) -> TableName:
        """The catalog's, where the server ignores letter case."""
        if name in self.tables or not self.catalog.ignores_case:
            return name
        return next((known for known in self.tables if self.fold(known) == self.fold(name)), name)

    def rules_on(self, name: TableName) -> list[str]:
        """Paused ones too."""
        wild = () if name.database in SYSTEM_SCHEMAS else self.wild  # No pattern is bound to their tables.
        matching = (rule for rule in wild if self.patterns[rule].matches(name, self.catalog.ignores_case))
        rules = sorted([*self.naming.get(self.fold(name), ()), *matching], key=self.places.__getitem__)
        return rules + [linking.link_rule(name)] * (linking.link_rule(name) in self.bindings)

    def bindings_on(self, name: TableName) -> list[Binding]:
        return [each for rule in self.rules_on(name) for each in self.bindings.get(rule, ()) if each.table.name == name]

    def rules_using(self, name: TableName) -> list[str]:
        """Those that include the table as well."""
        return [*self.rules_on(name), *sorted(self.included.get(self.fold(name), ()))]

    def watches_on(self, name: TableName) -> list[Watch]:
        return [watch for watch in self.lookups.values() if watch.table.name == name]

    def affected(self, effects: Effects) -> set[str]:
        rules = set()
        for table, columns in effects.items():
            all_of_them = columns is None or columns & lowered(self.links_of(table).columns())
            changed = columns or frozenset()
            rules |= {each.name for each in self.bindings_on(table) if all_of_them or each.uses(changed)}
            rules |= {each.lookup.rule for each in self.watches_on(table) if all_of_them or each.uses(changed)}
        return rules

    def references(self, table: Table, edge: Edge) -> list[Reference]:
        """The foreign keys of an included table that its documents record."""
        known = self.links_of(table.name).references
        return [each for key, each in zip(self.graph.above(table.name), known, strict=False) if not edge.is_along(key)]

    def links_of(self, table: TableName) -> Links:
        """What the table's documents record of its foreign keys."""
        return self.links.get(table) or Links()

    def bind(self, rule: str, table: Table, sharding: Sharding | None = None) -> Binding:
        """To the table as it is today, or as it was when an event was logged."""
        if self.links_output and rule not in self.rules:
            return linking.link_binding(table, self.links_output, self.dialect)
        written, is_pattern = self.reduced.get((rule, table.name)) or self.rules[rule], not self.patterns[rule].exact
        binder = self.kind.binder(rule, written, table, is_pattern, self.dialect, sharding or self.sharding)
        load = partial(self._include, rule, table.name.database)
        find_links = self.catalog.link_tables
        binding = binder.bind(self.lane.name, load, self.config.folder, find_links, rule in self.spelled_by_table)
        for watch in watches_of(binding):
            for column in watch.columns():
                self.catalog.require_readable(watch.table.column(column))
                require_computable(watch.table, column, self.dialect)
        for column in {*binding.key_columns(), *binding.document_columns()}:
            self.catalog.require_readable(table.column(column))
            require_computable(table, column, self.dialect)
        return binding

    def stand_in(self, rule: str, name: TableName) -> Binding:
        """For a pattern's table that is gone or doesn't fit: the templates that it has if it is like the others."""
        model = self.bindings[rule][0].table
        written = (self.reduced.get((rule, model.name)) or self.rules[rule]).model_copy(update={"include": {}})
        binder = self.kind.binder(rule, written, replace(model, name=name), True, self.dialect, self.sharding)
        return binder.bind(self.lane.name, partial(self._include, rule, name.database), self.config.folder)

    def as_logged(self, logged: Table) -> Table:
        """A table map lacks the unique keys, and an id mustn't depend on which key was primary at the time."""
        today = self.tables[self.spelling(logged.name)]
        key = tuple(logged.column(name).name for name in today.key)
        return replace(logged, name=today.name, key=key, unique_keys=today.unique_keys, foreign_keys=today.foreign_keys)

    def _bind_rules(self, checkpoint: Checkpoint | None) -> None:
        names = self.catalog.names() if self.wild else []
        for rule, pattern in self.patterns.items():
            exact, ignore_case = pattern.exact, self.catalog.ignores_case
            candidates = [exact] if exact else [name for name in names if pattern.matches(name, ignore_case)]
            if not self._bind_some(rule, candidates, checkpoint):
                self._bind_all(rule, candidates)
            if rule in self.holds and rule not in self.paused:
                self._hold_back(rule)

    def _bind_some(self, rule: str, names: list[TableName], checkpoint: Checkpoint | None) -> bool:
        """A pattern goes on without the tables that don't fit. False if none does, or if an edit is to blame."""
        if self.patterns[rule].exact:
            return False
        fitting, unfit = list[Binding](), dict[TableName, Problem]()
        for name in names:
            try:
                if refusals := self.catalog.problems(name):
                    unfit[name] = refusals[0]
                elif table := self._load(name):
                    fitting.append(self.bind(rule, table))
            except Unfit as error:
                path = error.path if isinstance(error, Misfit) else ()
                unfit[name] = Problem(self.config.where("rules", rule, *path), str(error))
        followed = [name for name in unfit if checkpoint and has_fitted(checkpoint, rule, name)]
        if not fitting or (followed and rule in self.edited(checkpoint)):
            return False
        self.bindings[rule] = fitting
        self._settle_spelling(rule)
        self.skipped[rule] = {name: problem for name, problem in unfit.items() if name not in followed}
        for name in followed:
            tables = [self.tables[name]] if name in self.tables else []
            if not (reduced := self._reduced(rule, tables, reduction.without_documents)):
                self.paused_tables[rule][name] = unfit[name]
            fitting += reduced or self._reduced(rule, tables, reduction.only_invalidating)
        return True

    def _bind_all(self, rule: str, names: list[TableName]) -> None:
        if refusals := [problem for name in names for problem in self.catalog.problems(name)]:
            self.misfits[rule] = self.paused[rule] = refusals[0]
            self.denied.add(rule)
            return
        tables = []
        try:
            tables = list(filter(None, map(self._load, names)))
            if not tables:
                raise Misfit(self._no_table(rule), ("table",))
            self.bindings[rule] = [self.bind(rule, table) for table in tables]
            self._settle_spelling(rule)
        except Unfit as error:
            self._refuse(rule, error, *(error.path if isinstance(error, Misfit) else ()))
            if reduced := self._reduced(rule, tables, reduction.without_documents):
                self.bindings[rule] = reduced
                del self.paused[rule]
        if rule in self.paused and (reduced := self._reduced(rule, tables, reduction.only_invalidating)):
            self.bindings[rule] = reduced

    def _hold_back(self, rule: str) -> None:
        self.paused[rule], tables = self.holds[rule].problem, [each.table for each in self.bindings.pop(rule)]
        if reduced := self._reduced(rule, tables, reduction.only_invalidating):
            self.bindings[rule] = reduced

    def _reduced(self, rule: str, tables: list[Table], reduce: Callable[[Rule, str], Rule | None]) -> list[Binding]:
        """None at all unless each table fits what is left of the rule."""
        if reduced := reduce(self.rules[rule], self.lane.name):
            self.reduced |= {(rule, table.name): reduced for table in tables}
            with contextlib.suppress(Unfit):
                return [self.bind(rule, table) for table in tables]
        return []

    def _settle_spelling(self, rule: str) -> None:
        """Stored documents keep their fields' names. Where the rule spells those alike, it decides from now on."""
        if rule in self.spelled_by_table:
            self.spelled_by_table.remove(rule)
            for stored in self.bindings[rule]:
                anew = self.bind(rule, stored.table)
                if field_names(stored.fields, stored.joins) != field_names(anew.fields, anew.joins):
                    self.spelled_by_table.add(rule)
                    return

    def _no_table(self, rule: str) -> str:
        pattern = self.patterns[rule]
        whole = replace(pattern, excluded=())
        if pattern.excluded and any(whole.matches(name, self.catalog.ignores_case) for name in self.catalog.names()):
            return f"`exclude` leaves out every table that matches {pattern}; narrow it, or create another table"
        if not pattern.exact:
            return f"no table matches {pattern}; correct the pattern, or create one of its tables"
        return self._missing(pattern.exact)

    def _missing(self, wanted: TableName) -> str:
        if self.catalog.is_view(wanted):
            return f"{wanted} is a view, which has no rows in the binlog; name the table behind it"
        names, (database, table) = self.catalog.names(), wanted
        near = suggestion(table, (name.table for name in names if name.database == database))
        far = suggestion(str(wanted), (str(name) for name in names if name.table.lower() == table.lower()))
        return f"no table {wanted}{near or far or '; name a table that exists'}"

    def _refuse(self, rule: str, error: Unfit, *path: str | int) -> None:
        self.bindings.pop(rule, None)
        self.misfits[rule] = self.paused[rule] = Problem(self.config.where("rules", rule, *path), str(error))

    def _load(self, name: TableName) -> Table | None:
        table = self.tables.get(self.spelling(name)) or self.catalog.table(name)
        if table:
            self.tables[table.name] = table
        return table

    def _include(self, rule: str, database: str, text: str) -> Table:
        name = table_pattern(text, database).exact
        assert name
        self.included[self.fold(name)].add(rule)
        if self.spelling(name) not in self.tables and (refusals := self.catalog.problems(name)):
            self.denied.add(rule)
            raise Unfit(f"{refusals[0].cause}; {refusals[0].fix}")
        if table := self._load(name):
            return table
        raise Unfit(self._missing(name))

    def _watches(self) -> Iterator[Watch]:
        return (watch for bindings in self.bindings.values() for binding in bindings for watch in watches_of(binding))

    def _sees(self, key: ForeignKey) -> bool:
        edges = (watch.edges[-1] for watch in self._watches() if watch.edges and watch.table.name == key.child)
        return bool(self.bindings_on(key.child)) or any(not edge.is_along(key) for edge in edges)

    def _with_ancestors(self) -> list[Table]:
        found = {each.table.name: each.table for bindings in self.bindings.values() for each in bindings}
        found |= {watch.table.name: watch.table for watch in self._watches()}
        for table in (tables := list(found.values())):
            for key in filter(acts, table.foreign_keys):
                if (parent := self._load(key.parent)) and parent.name not in found:
                    found[parent.name] = parent
                    tables.append(parent)
                elif not parent and (refusals := self.catalog.problems(key.parent)):
                    # Its own foreign keys are hidden from us, so a cascade through it could go unseen.
                    own = [rule for rule in self.rules_on(table.name) if rule in self.bindings]
                    for rule in own or list(self.bindings):
                        self.misfits[rule] = self.paused[rule] = refusals[0]
                        self.denied.add(rule)
                        del self.bindings[rule]
        return tables

    def _link_tables(self) -> None:
        for name in dict.fromkeys(key.child for key in self.graph.keys):
            links = self.links[name] = linking.links_of(name, self.tables, self.graph, self.dialect)
            if links and linking.needs_own_rule(links, self.bindings_on(name)):
                self.bindings[linking.link_rule(name)] = [self.bind(linking.link_rule(name), self.tables[name])]

    def _define_targets(self) -> dict[str, dict[str, object]]:
        while True:
            bindings = [binding for bindings in self.bindings.values() for binding in bindings]
            targets = {output.target for binding in bindings for output in binding.documents if output.target}
            try:
                return {target: self.kind.definition(target, bindings) for target in targets}
            except Misfit as error:
                self._refuse(str(error.path[0]), error, *error.path[1:])


def has_fitted(checkpoint: Checkpoint, rule: str, name: TableName) -> bool:
    """A rule that was stored without its tables had all that there were."""
    stored = checkpoint.rules.get(rule)
    if not stored or not stored.definition:
        return False
    return str(name) in (stored.tables or (checkpoint.created if stored.shape else ()))
