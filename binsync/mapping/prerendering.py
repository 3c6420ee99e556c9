"""Which of a table's documents its source may write by itself: those that are nothing but columns.

For `fields: [id, name]`, a row is usually `(7, "Cup")`. Prerendered, it is `(7, ..., b'{"id":7,"name":"Cup"}', ...)`:
the last `...` marks it, and each value that nobody asked for is `...` too. So whatever reads a column of a logged row
must name it in the projection's `also`, or in the binding's `key_columns`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

from binsync.mapping.binding import Binding
from binsync.model.json_templates import JsonTemplate, Prerender

Members: TypeAlias = Sequence[tuple[str, str]]  # Each field's name and column.


class Prerendering:
    """Collects the templates of one projection's renderers."""

    def __init__(self, positions: Mapping[str, int]) -> None:
        self.first = len(positions)
        self.templates: dict[JsonTemplate, int] = {}

    def place(self, binding: Binding, template_of: Callable[[Members], JsonTemplate]) -> int | None:
        """Where a prerendered row has that template's bytes. None if the rule's documents need values."""
        if not (members := plain_members(binding)):
            return None
        return self.templates.setdefault(template_of(members), self.first + len(self.templates))

    def offer(self, bindings: Iterable[Binding], others: Iterable[str]) -> Prerender | None:
        """`others` are the columns that are read for anything but a document."""
        made_of_values = (each for each in bindings if not plain_members(each))
        values = frozenset(others).union(*(each.document_columns() for each in made_of_values))
        return Prerender(tuple(self.templates), values) if self.templates else None


def plain_members(binding: Binding) -> Members:
    """Empty unless each field is a column as it is."""
    members = {each.result.name: each.bare for each in binding.fields if each.bare and not each.zone}
    needs_values = binding.joins or binding.runs_python
    return [] if needs_values or len(members) < len(binding.fields) else [*members.items()]
