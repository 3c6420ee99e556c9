"""From the log's entries to row batches, gaps and schema changes. Lanes and `tail` both read the log through it."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Generic, Protocol

from binsync.errors import Unfit
from binsync.model.job_requests import Image
from binsync.model.values import Change
from binsync.source.binlog import events, rows
from binsync.source.binlog.events import TABLE_ID_AND_FLAGS
from binsync.source.binlog.transactions import Entry, LostRows, Prepared
from binsync.source.changes import Gap, Item, PartialRows, Rows, Selected, Subscriber, Transaction
from binsync.source.ddl.statement_text import meanings

LAYOUTS_KEPT = 5000
first, second = itemgetter(0), itemgetter(1)


class MixedEvents(Exception):
    """Some set off cascades that are hidden, and others don't."""


class LogFacts(Protocol):
    """What the events don't say of the server that wrote them."""

    @property
    def mariadb(self) -> bool: ...

    @property
    def collations(self) -> Mapping[int, str]: ...

    @property
    def ignores_case(self) -> bool: ...


@dataclass(frozen=True, slots=True)
class TableDecoder(Generic[Selected]):
    selection: Selected
    layout: rows.Layout
    decode: Callable[[Iterable[bytes]], list[Change]]
    has_children: bool


class Interpreter(Generic[Selected]):
    """With `shares`, a value that an update leaves alone is one object in both rows."""

    def __init__(self, facts: LogFacts, subscriber: Subscriber[Selected], shares: bool = True) -> None:
        self.facts, self.subscriber, self.shares = facts, subscriber, shares
        self.decoders: dict[bytes, TableDecoder[Selected] | Gap | None] = {}  # By table map, without its id.

    def forget(self) -> None:
        self.decoders.clear()

    def items(self, entries: Sequence[Entry]) -> Iterator[Item[Selected]]:
        """This is the hot path."""
        for table_map, group in groupby(entries, first):
            if table_map is None:
                for _, what in group:
                    yield from self._rare(what)
                continue
            try:
                decoder = self.decoders[table_map[TABLE_ID_AND_FLAGS:]]
            except KeyError:
                decoder = self.decoders[table_map[TABLE_ID_AND_FLAGS:]] = self._decoder(table_map)
            if isinstance(decoder, TableDecoder):
                row_events = list(map(second, group))
                try:
                    yield self._rows(decoder, row_events)
                except (rows.PartialImage, MixedEvents):
                    yield from (self._rows_in_any_form(decoder, event) for event in row_events)
            elif decoder:
                yield decoder

    def _rows(self, decoder: TableDecoder[Selected], row_events: Sequence[bytes]) -> Rows[Selected]:
        hides_cascades = decoder.has_children and self._hides_cascades(row_events)
        return Rows(decoder.selection, decoder.decode(row_events), sum(map(len, row_events)), hides_cascades)

    def _rows_in_any_form(self, decoder: TableDecoder[Selected], event: bytes) -> Item[Selected]:
        with contextlib.suppress(rows.PartialImage):
            return self._rows(decoder, [event])
        written, images = rows.columns_written(decoder.layout, event), list[tuple[Image | None, Image | None]]()
        for old, new in rows.decode_partial(decoder.layout, decoder.selection.columns, event):
            if old and new is not None:  # A column that was written, and isn't given, was logged as a diff.
                new = {name: value for name, value in old.items() if name not in written} | new
            images.append((old, new))
        return PartialRows(decoder.selection, images, written, len(event), self._hides_cascades([event]))

    def _hides_cascades(self, row_events: Sequence[bytes]) -> bool:
        mariadb = self.facts.mariadb
        if len(found := {events.hides_cascades(event, mariadb) for event in row_events}) > 1:
            raise MixedEvents
        return found.pop()

    def _decoder(self, table_map: bytes) -> TableDecoder[Selected] | Gap | None:
        if len(self.decoders) >= LAYOUTS_KEPT:
            self.decoders.clear()
        name, facts = rows.table_name(table_map), self.facts
        try:
            if not self.subscriber.wants(name):
                return None
            layout = rows.parse_layout(table_map, facts.collations, facts.mariadb, self.subscriber.definition(name))
            selection = self.subscriber.select(layout.table)
            decode = rows.decoder(layout, selection.columns, selection.old_count, self.shares)
        except Unfit as error:
            return Gap(f"rows of {name} can't be read: {error}", [name], misfit=str(error))
        return TableDecoder(selection, layout, decode, selection.has_children)

    def _rare(self, what: LostRows | Prepared | events.Statement) -> Iterator[Item[Selected]]:
        if isinstance(what, Prepared):
            yield from self.items(what.entries)
        elif isinstance(what, LostRows):
            yield Gap(what.reason, None if what.table_maps is None else sorted(map(rows.table_name, what.table_maps)))
        else:
            yield from meanings(what, self.facts.collations, self.facts.ignores_case)


def transaction(gtid_event: bytes | None) -> Transaction:
    if gtid_event is None:
        return Transaction("", int(time.time()))
    return Transaction(events.gtid_text(gtid_event), events.HEADER.unpack_from(gtid_event)[0])
