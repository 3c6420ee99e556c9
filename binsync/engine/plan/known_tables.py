"""What a plan has read from the catalog, and has worked out from that. The next plan reads only what is outdated."""

import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from binsync.engine.plan.rule_index import RuleIndex
from binsync.errors import Problem, Unfit
from binsync.mapping.foreign_keys.cascades import lowered
from binsync.model.schema import ForeignKey, Table, TableName
from binsync.source.changes import UNREADABLE, SchemaChange
from binsync.source.protocol import Offset
from binsync.source.tables import Tables

MOST_LOOKUPS = 20  # For more tables, one listing of all is the cheaper way to tell which exist.

Value = TypeVar("Value")


class KnownTable:
    """Each fact is read once, when it is first needed. The object stands for one reading of its table."""

    def __init__(self, catalog: Tables, name: TableName, as_of: Offset) -> None:
        self.catalog, self.name = catalog, name
        self.as_of = as_of  # It shows all DDL that this covers.
        self.derived: dict[Hashable, tuple[Sequence[object], Any]] = {}

    @functools.cached_property
    def refusals(self) -> list[Problem]:
        return self.catalog.problems(self.name)

    @functools.cached_property
    def is_view(self) -> bool:
        return self.catalog.is_view(self.name)

    @functools.cached_property
    def definition(self) -> Table | str | None:
        """Or why it is unfit."""
        try:
            return self.catalog.table(self.name)
        except Unfit as error:
            return str(error)

    def derive(self, subject: Hashable, inputs: Sequence[object], make: Callable[[], Value]) -> Value:
        """Made again only if `inputs`, which are all that it needs beside this table, are other objects."""
        kept = self.derived.get(subject)
        if not (kept and len(kept[0]) == len(inputs) and all(map(operator.is_, kept[0], inputs))):
            kept = self.derived[subject] = inputs, make()
        value: Value = kept[1]
        return value


class KnownTables:
    """It must be told of all DDL that the stream delivers, whether or not that calls for a new plan."""

    def __init__(self, catalog: Tables, index: RuleIndex, as_of: Offset) -> None:
        self.catalog, self.index, self.fold, self.as_of = catalog, index, index.fold, as_of
        self.tables: dict[TableName, KnownTable] = {}  # By folded name, as are the others.
        self.listed: dict[TableName, TableName] | None = None
        self.outdated: set[TableName] = set()
        self.come_or_gone: set[TableName] = set()  # Perhaps.
        self.is_listing_outdated = self.is_all_outdated = False

    def __getitem__(self, name: TableName) -> KnownTable:
        if (known := self.tables.get(folded := self.fold(name))) is None:
            known = self.tables[folded] = KnownTable(self.catalog, name, self.as_of)
        return known

    def names(self) -> list[TableName]:
        """Of a revised plan, only those that a rule names are sure to be up to date."""
        if self.listed is None:
            self.listed = {self.fold(name): name for name in self.catalog.names()}
        return sorted(self.listed.values())

    def has_missed(self, name: TableName) -> bool:
        """Whether a pattern lacks a table that is there. The catalog lists none on which we have no grant at all."""
        is_wanted = any(rule in self.index.wild for rule in self.index.rules_on(name))
        return is_wanted and self.fold(name) not in (self.listed or ()) and bool(self.catalog.spelling(name))

    def note(self, change: SchemaChange, until: Offset) -> None:
        """`until` covers the change."""
        self.is_all_outdated |= bool(change.mentions) or any(UNREADABLE in str(name) for name in change.tables)
        named = {self.fold(name): columns for name, columns in change.tables.items()}
        if databases := lowered(change.dropped_databases):
            known = (*self.tables, *(self.listed or ()))
            named |= dict.fromkeys(name for name in known if name.database.lower() in databases)
        for name, columns in named.items():
            if columns is None and self.index.rules_on(name):
                self.come_or_gone.add(name)
            # A foreign key follows its parent to a new name, and so it does a column.
            keys = self._referring.get(name, ()) if columns is None or columns else ()
            children = (key.child for key in keys if columns is None or columns & lowered(key.parent_columns))
            for each in (name, *map(self.fold, children)):
                if each in self.tables and not self.tables[each].as_of.covers(until):
                    self.outdated.add(each)

    def outdate(self, names: Iterable[TableName]) -> None:
        """For what leaves no event."""
        self.outdated.update(folded := set(map(self.fold, names)))
        self.come_or_gone.update(folded)

    def revised(self, as_of: Offset) -> "KnownTables":
        fresh, doubtful = KnownTables(self.catalog, self.index, as_of), self.come_or_gone
        fresh.tables = {name: known for name, known in self.tables.items() if name not in self.outdated}
        if self.listed is not None and not self.is_listing_outdated and len(doubtful) <= MOST_LOOKUPS:
            fresh.listed = {folded: name for folded, name in self.listed.items() if folded not in doubtful}
            fresh.listed |= {self.fold(name): name for name in filter(None, map(self.catalog.spelling, doubtful))}
        return fresh

    @functools.cached_property
    def _referring(self) -> dict[TableName, list[ForeignKey]]:
        """By parent."""
        found = defaultdict(list)
        for known in self.tables.values():
            if isinstance(table := vars(known).get("definition"), Table):  # If it was read.
                for key in table.foreign_keys:
                    found[self.fold(key.parent)].append(key)
        return found
