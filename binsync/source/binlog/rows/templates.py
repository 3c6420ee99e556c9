"""Fills JsonTemplates straight from a row's bytes, which are the log's or a query's. Compiled."""

from collections.abc import Callable, Sequence
from typing import Any

from binsync.model.json_templates import JsonTemplate, json_string
from binsync.source.binlog.rows import json_buffer, slices


class Cell:
    """A column's value in the row that was last read. It lies from `start` to `end`, and a NULL ends at 0."""

    start: int
    end: int
    is_number: bool

    def value(self, out: json_buffer.JsonBuffer, data: bytes) -> Any:
        """Unless it is NULL. `out` is room to work in: it must be empty, and is left so."""
        raise NotImplementedError

    def write(self, out: json_buffer.JsonBuffer, data: bytes) -> None:
        """The same, as JSON."""
        raise NotImplementedError


class Slot:
    """A cell's place in a template, after `text`."""

    def __init__(self, text: bytes, cell: Cell, convert: Callable[[Any], Any] | None, is_quoted: bool) -> None:
        self.text, self.cell, self.convert, self.is_quoted = text, cell, convert, is_quoted
        self.start = self.end = 0  # Where it was last written.
        if convert:
            self.scratch = json_buffer.JsonBuffer()  # For the value that is converted.

    def write(self, out: json_buffer.JsonBuffer, data: bytes) -> None:
        cell, self.start = self.cell, out.size
        if not cell.end:
            out.append(b"null")
        elif self.is_quoted and self.convert is None and cell.is_number:  # Cheaper than afterwards.
            out.byte(ord('"'))
            cell.write(out, data)
            out.byte(ord('"'))
        elif self.convert is None:
            cell.write(out, data)
        elif self.convert is json_string:
            cell.write(out, data)
            out.enclose(self.start)
        else:
            self.scratch.release()  # A damaged value may have left its first digits there.
            out.value(self.convert(cell.value(self.scratch, data)))
        if self.is_quoted:
            out.quote_from(self.start)
        self.end = out.size


class Template:
    """A JsonTemplate, with a cell for each of its columns."""

    def __init__(self, template: JsonTemplate, cells: Sequence[Cell]) -> None:
        parts = zip(template.texts, cells, template.conversions or [None] * len(cells), strict=False)
        self.slots = [Slot(text, cell, convert, template.quotes_all) for text, cell, convert in parts]
        self.ending = template.texts[-1]

    def filled(self, out: json_buffer.JsonBuffer, data: bytes) -> bytes:
        """The JSON of the values that were last read."""
        for slot in self.slots:
            out.append(slot.text)
            slot.write(out, data)
        out.append(self.ending)
        return out.take()

    def revised(self, out: json_buffer.JsonBuffer, data: bytes, twin: "Template", earlier: bytes) -> bytes:
        """As `filled`, for an update. Unchanged values are copied from `earlier`, the JSON that `twin` just gave."""
        kept = 0  # How much of `earlier` is dealt with.
        for index in range(len(self.slots)):
            slot, former = self.slots[index], twin.slots[index]
            if not is_same(data, slot.cell, former.cell):
                out.extend(earlier, kept, former.start)
                slot.write(out, data)
                kept = former.end
        if not kept:
            return earlier
        out.extend(earlier, kept, len(earlier))
        return out.take()


def is_same(data: bytes, one: Cell, other: Cell) -> bool:
    if not (one.end and other.end):
        return one.end == other.end
    size = one.end - one.start
    return size == other.end - other.start and slices.are_equal(data, one.start, data, other.start, size)
