"""A journal is an output with one record for each change, in order, whose last record for each key is that row's entry.

So the log's changes go to `batch.records` and are never coalesced, while copies, comparisons and rereads treat it as
they do any other target: their `writes` say what a row is now, or that it is gone. Compiled.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from binsync.mapping import rendering
from binsync.mapping.binding import Binding, BoundTemplate, Documents
from binsync.mapping.foreign_keys.references import Links
from binsync.mapping.prerendering import Prerendering
from binsync.mapping.rendering import ROW_ERRORS, Stamp
from binsync.mapping.templates import id_parts
from binsync.model.batch import FAILED, Batch, Origin, Subject, with_stamp
from binsync.model.checkpoint import DeadLetter
from binsync.model.json_templates import JsonTemplate
from binsync.model.values import Change, Key, Row, dump


class Journal:
    """For one table. A row that enters `where` is an insert, and one that leaves it a delete."""

    def __init__(
        self,
        binding: Binding,
        output: Documents,
        positions: Mapping[str, int],
        stamp: Stamp,
        prerendering: Prerendering,
    ) -> None:
        assert output.journal
        journaled = output.journal
        self.target, self.filters = output.target, bool(binding.where or binding.transform)
        self.subject = Subject(binding.name, binding.table.name, partial(row_key, output.address))
        self.stamp = {"owner": rendering.owner(stamp.deployment, binding.name), "table": list(binding.table.name)}
        self.address = rendering.address_renderer(output, None, positions)
        keyed = replace(binding, fields=list(journaled.key), transform=None)
        self.render_key = rendering.document_renderer(keyed, positions, None, Links(), None)
        shown = replace(binding, fields=list(journaled.fields))
        self.render = rendering.document_renderer(shown, positions, None, Links(), None)
        self.meets = binding.where.bind(positions) if binding.where else None
        self.key_at = prerendered_at(prerendering, binding, journaled.key_template)
        self.row_at = prerendered_at(prerendering, binding, journaled.template)

    def key(self, row: Any) -> bytes:
        key: bytes = row[self.key_at] if self.key_at is not None and row[-1] is ... else self.render_key(row)
        return key

    def surely_had_key(self, old: Any, key: bytes) -> bool:
        """Cheaper than comparing addresses: a source gives both rows one object for a key that stayed as it was."""
        return self.key_at is not None and old[-1] is ... and old[self.key_at] is key

    def row(self, row: Row) -> bytes | None:
        if self.meets is not None and not self.meets(row):
            return None
        text: bytes | None = row[self.row_at] if self.row_at is not None and row[-1] is ... else self.render(row)
        return text

    def note(self, changes: Sequence[Change], origins: Sequence[Origin], batch: Batch) -> None:
        """This is the hot path."""
        subject, records, writes = self.subject, batch.records[self.target], batch.writes[self.target]
        address_of = self.address
        for place in range(len(changes)):
            (old, new), origin = changes[place], origins[place]
            try:
                before = None if old is None else self.row(old)
            except ROW_ERRORS:
                before = self.key(old)
            try:
                after = None if new is None else self.row(new)
            except ROW_ERRORS as error:
                assert new is not None
                self._set_aside(old if before else None, before, new, str(error), origin, batch)
                continue
            if after:
                address, key, former = address_of(new), self.key(new), None  # type: ignore[arg-type]
                may_move = before and not self.surely_had_key(old, key)
                if may_move and (left := address_of(old)) != address:  # type: ignore[arg-type]
                    former = self.key(old)
                    records.append((subject, left, former, before, None, origin, key))
                    writes.pop(left, None)
                    before = None
                records.append((subject, address, key, before, after, origin, former))
            elif before:
                address = address_of(old)  # type: ignore[arg-type]
                records.append((subject, address, self.key(old), before, None, origin, None))
            else:
                continue
            if writes:  # They go out after the records, so an earlier one must not stay.
                writes.pop(address, None)

    def note_left(self, old: Row, batch: Batch) -> None:
        """Of a row that was logged in part, once its entry is deleted if it has left it. Its key is all that we know.

        Under `where` it may never have had a record, so there the sink must look.
        """
        writes, address = batch.writes[self.target], self.address(old)
        if not self.filters and writes.get(address, FAILED) is None:
            del writes[address]
            key = self.key(old)
            batch.records[self.target].append((self.subject, address, key, key, None, batch.origin, None))

    def state(self, row: Row) -> bytes | None:
        """The body of a write. Its stamp has the record's key."""
        if not (shown := self.row(row)):
            return None
        own = {"key": self.subject.row_key(self.address(row)), "record": self.key(row).decode()}
        return with_stamp(shown, dump(self.stamp | own))

    def _set_aside(
        self, old: Row | None, before: bytes | None, new: Row, reason: str, origin: Origin, batch: Batch
    ) -> None:
        (rule, table, key_of), address, writes = self.subject, self.address(new), batch.writes[self.target]
        if old is not None and (left := self.address(old)) != address:
            batch.records[self.target].append((self.subject, left, self.key(old), before, None, origin, None))
            writes.pop(left, None)
        writes[address] = FAILED
        batch.failures[self.target, address] = DeadLetter(
            rule=rule, table=table, key=key_of(address), target=self.target, entry=address, reason=reason
        )


def prerendered_at(prerendering: Prerendering, binding: Binding, template: JsonTemplate | None) -> int | None:
    return prerendering.place(binding, lambda _: template) if template else None


def row_key(template: BoundTemplate, address: str) -> Key:
    """A journal's address is a default id, perhaps after its table's name."""
    text = address[len(template.texts[0]) :]
    return id_parts(text) if template.escaped else (text,)
