"""Which tables are wanted, how each table map's rows are read, and where they set off cascades."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from binsync.changes.blocks import Log
from binsync.config.tables import TablePattern
from binsync.errors import Unfit
from binsync.mapping.expressions import Expression, column_field
from binsync.mapping.foreign_keys.cascades import CascadeGraph
from binsync.mapping.rendering import Function, Renderer
from binsync.model.schema import MOMENTS, Column, Kind, TableName
from binsync.model.values import JSON_NULL, Change, InvalidDate, Row
from binsync.source.binlog import rows
from binsync.source.binlog.events import TABLE_ID_AND_FLAGS

MAPS_KEPT = 5000


@dataclass(frozen=True, slots=True)
class Cascade:
    """The wanted tables whose rows one foreign key may change."""

    columns: Sequence[str]  # The parent's, in lower case.
    on_delete: Sequence[TableName]
    on_update: Sequence[TableName]


@dataclass(frozen=True, slots=True)
class TableDecoder:
    table: str
    is_wanted: bool  # Otherwise it is read only for its cascades.
    decode: Callable[[Iterable[bytes]], list[Change]]
    document: Renderer
    cascades: Sequence[tuple[Cascade, Sequence[int]]]  # With the places of its columns in a row.

    def reached(self, changes: Sequence[Change]) -> list[TableName]:
        found: list[TableName] = []
        for cascade, places in self.cascades:
            for old, new in changes:
                if old is not None and (new is None or not places or any(old[at] != new[at] for at in places)):
                    found += cascade.on_delete if new is None else cascade.on_update
                    break
        return found


class Tables:
    def __init__(self, log: Log, patterns: Sequence[TablePattern], readable: bool) -> None:
        self.log, self.patterns, self.readable = log, patterns, readable
        self.readers: dict[bytes, TableDecoder | str | None] = {}  # A text says why the rows can't be read.
        self.keys: dict[str, tuple[str, ...]] = {}
        self.children: Mapping[TableName, Sequence[TableName]] | None = None
        self.definition = functools.lru_cache(MAPS_KEPT)(log.table)

    def wants(self, name: TableName) -> bool:
        return any(pattern.matches(name, self.log.ignores_case) for pattern in self.patterns)

    def forget(self) -> None:
        """After DDL."""
        self.readers.clear()
        self.definition.cache_clear()
        self.children = None

    def reader(self, table_map: bytes) -> TableDecoder | str | None:
        if len(self.readers) >= MAPS_KEPT:
            self.readers.clear()
        name = rows.table_name(table_map)
        reader: TableDecoder | str | None
        try:
            reader = self._reader(name, table_map) if self.affected(name) else None
        except Unfit as error:
            if self.log.is_archive:
                raise Unfit(f"the rows of {name} can't be read from these files: {error}") from None
            reader = f"rows of {name} can't be read: {error}"
        self.readers[table_map[TABLE_ID_AND_FLAGS:]] = reader
        return reader

    def affected(self, name: TableName) -> list[TableName]:
        """The wanted tables among this one and those that a change of it may cascade to."""
        return list(filter(self.wants, self._graph(name).descendants(name)))

    def _graph(self, name: TableName) -> CascadeGraph:
        if self.children is None:
            self.children = self.log.unlogged_children()
        family, tables = [name], []
        for parent in family:
            family += [child for child in self.children.get(parent, ()) if child not in family]
        for child in family if name in self.children and any(map(self.wants, family)) else ():
            try:
                tables.append(self.definition(child))
            except Unfit:  # Each of its own rows is a gap anyway.
                continue
        return CascadeGraph(filter(None, tables))

    def _reader(self, name: TableName, table_map: bytes) -> TableDecoder:
        log, is_wanted, graph = self.log, self.wants(name), self._graph(name)
        # Only MariaDB has types that its table maps don't tell.
        layout = rows.parse_layout(
            table_map, log.collations, log.mariadb, self.definition(name) if log.mariadb else None
        )
        cascades = [
            Cascade(
                [column.lower() for column in key.parent_columns],
                *(list(filter(self.wants, graph.effects(key, deleted))) for deleted in (True, False)),
            )
            for key in graph.below(name)
        ]
        referenced = {column for cascade in cascades for column in cascade.columns}
        columns = [each for each in layout.table.columns if is_wanted or each.name.lower() in referenced]
        places = {column.name.lower(): place for place, column in enumerate(columns)}
        self.keys[str(name)] = layout.table.key
        return TableDecoder(
            table=str(name),
            is_wanted=is_wanted,
            decode=rows.decoder(layout, [column.name for column in columns], len(columns), shares=not self.readable),
            document=document_renderer(columns, self.readable),
            # Where a column had another name then, any update counts.
            cascades=[(c, [places[n] for n in c.columns] if places.keys() >= {*c.columns} else []) for c in cascades],
        )


def document_renderer(columns: Sequence[Column], readable: bool) -> Renderer:
    """A row as a dict: either `readable`, or in the forms that only `values.dump` understands."""
    function = Function({column.name: place for place, column in enumerate(columns)}, readable)
    return function.build(function.object([(readable_field if readable else column_field)(each) for each in columns]))


def readable_field(column: Column) -> Expression:
    def bind(positions: Mapping[str, int]) -> Callable[[Row], Any]:
        place = positions[column.name]
        return lambda row: None if (value := row[place]) is JSON_NULL or type(value) is InvalidDate else value

    field = column_field(column)
    return replace(field, bare=None, bind=bind) if column.kind in (Kind.JSON, *MOMENTS) else field
