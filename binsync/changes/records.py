"""From a block's entries to changes. The loop in `_add` is the hot path."""

import struct
from collections.abc import Iterable, Sequence
from typing import Any

from binsync.changes.blocks import End
from binsync.changes.tables import TableDecoder, Tables
from binsync.model.schema import TableName
from binsync.source.binlog import events, rows
from binsync.source.binlog.events import TABLE_ID_AND_FLAGS
from binsync.source.binlog.rows.events import IMAGES
from binsync.source.binlog.transactions import Entry, Gap, Prepared
from binsync.source.ddl.statement_text import UNREADABLE, effects, readings
from binsync.source.ddl.statements import Effect

Record = dict[str, Any]  # A change, as it is written in JSON.
OPS = {kind: ("update" if after else "delete") if before else "insert" for kind, (before, after) in IMAGES.items()}
NO_SERVER = bytes(16)  # In the GTID event of a transaction that has none.

event_time = struct.Struct("<I").unpack_from


class Translator:
    def __init__(self, tables: Tables, since: float) -> None:
        self.tables, self.since = tables, since
        self.opening: bytes | None = None  # The GTID event of the transaction at hand.
        self.gtid, self.ts = "", 0
        self.records: list[Record] = []
        self.marked: set[object] = set()  # A transaction gives each gap once.

    def translate(self, entries: Sequence[Entry], start: int, ends: Sequence[End]) -> tuple[list[Record], list[int]]:
        """The changes from `start` on, and how many of them there are up to each of the `ends`."""
        self.records, counts = [], []
        for end, opening in ends if self.since else ():
            if not opening:  # A gap outside any transaction may hide the time that is sought.
                self._add(entries, start, [(end, None)])
            elif event_time(opening)[0] >= self.since:
                break
            counts.append(len(self.records))
            start = end
        due = ends[len(counts) :]
        counts += self._add(entries, start, due)
        self.since = 0 if due else self.since
        return self.records, counts

    def _add(self, entries: Sequence[Entry], start: int, ends: Sequence[End]) -> list[int]:
        records, readers, gtid_text, counts = self.records, self.tables.readers, events.gtid_text, []
        last_map, reader = None, None
        for end, opening in ends:
            self.opening = opening
            self.gtid = gtid = gtid_text(opening) if opening and opening[20:36] != NO_SERVER else ""
            self.ts = ts = event_time(opening)[0] if opening else self.ts
            for table_map, event in entries[start:end]:
                if table_map is None:
                    self._note(event)
                    last_map = None  # DDL makes readers stale.
                    continue
                if table_map != last_map:
                    last_map, layout = table_map, table_map[TABLE_ID_AND_FLAGS:]
                    reader = readers[layout] if layout in readers else self.tables.reader(table_map)
                if type(reader) is not TableDecoder:
                    if reader:
                        self._rows_changed([rows.table_name(table_map)], str(reader))
                    continue
                try:
                    changes = reader.decode((event,))
                except rows.PartialImage:
                    self._rows_changed([rows.table_name(table_map)], f"rows of {reader.table} were logged in part")
                    continue
                if reader.is_wanted:
                    op, table, document = OPS[event[4]], reader.table, reader.document
                    for old, new in changes:
                        before, after = old and document(old), new and document(new)
                        records.append(
                            {"op": op, "table": table, "gtid": gtid, "ts": ts, "before": before, "after": after}
                        )
                if reader.cascades and not events.logs_cascades(event, self.tables.log.mariadb):
                    for child in reader.reached(changes):
                        self._gap(child, f"a change of {reader.table} may have cascaded, which the server doesn't log")
            start = end
            counts.append(len(records))
        return counts

    def _note(self, what: Gap | Prepared | events.Statement) -> None:
        if isinstance(what, Prepared):
            self._add(what.entries, 0, [(len(what.entries), self.opening)])
        elif isinstance(what, events.Statement):
            texts = readings(what, self.tables.log.collations)
            log = self.tables.log
            for effect in effects(what, texts, log.ignores_case and not log.is_archive):
                self._statement(effect, texts[0])
        elif what.table_maps is None:
            self._gap(None, what.reason)
        else:
            self._rows_changed(sorted(map(rows.table_name, what.table_maps)), what.reason)

    def _statement(self, effect: Effect, text: str) -> None:
        """Only DDL on tables is quoted: other statements may hold passwords."""
        tables = self.tables
        if effect.is_schema_change:
            tables.forget()
        for name, columns in effect.tables.items():
            name = TableName(*map(str.lower, name)) if tables.log.ignores_case and not tables.log.is_archive else name
            if UNREADABLE in str(name):
                self._gap(None, "DDL named a table in a character set that binsync can't decode")
            elif tables.wants(name):
                self._ddl(name, text, changes_rows=bool(columns) or (columns is None and not effect.creates_empty))
        for database in sorted(effect.dropped_databases):
            if any(pattern.matches_database(database, tables.log.ignores_case) for pattern in tables.patterns):
                self._ddl(TableName(database, "*"), text, changes_rows=True)
        self._rows_changed(sorted(effect.written), "a write was logged as a statement")
        if effect.is_write:
            self._gap(None, "a write was logged as a statement")
        if any(pattern.matches_table(word, True) for word in effect.mentions or () for pattern in tables.patterns):
            self._gap(None, "a statement that binsync doesn't know may have changed rows")

    def _ddl(self, name: TableName, text: str, changes_rows: bool) -> None:
        self._mark("ddl", name, "statement", text)
        if changes_rows:
            self._gap(name, "DDL may have changed its rows")

    def _rows_changed(self, names: Iterable[TableName], reason: str) -> None:
        for name in names:
            for each in self.tables.affected(name):
                self._gap(each, reason)

    def _gap(self, name: TableName | None, reason: str) -> None:
        self._mark("gap", name, "reason", reason)

    def _mark(self, op: str, name: TableName | None, member: str, text: str) -> None:
        if (self.opening, name, text) not in self.marked:
            self.marked.add((self.opening, name, text))
            origin = {"op": op, "table": name and str(name), "gtid": self.gtid, "ts": self.ts}
            self.records.append({**origin, "before": None, "after": None, member: text})
