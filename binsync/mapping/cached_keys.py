"""Which cached keys a row still gives. A key that holds a unique key is stale only if its one row has changed."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from urllib.parse import unquote

from binsync.mapping.binding import BoundTemplate
from binsync.mapping.expressions import Expression
from binsync.mapping.inversion import Inverse, Opaque
from binsync.mapping.projection import attempt
from binsync.mapping.rendering import key_renderer
from binsync.model import wildcards
from binsync.model.schema import Column, Kind, Table
from binsync.model.values import Key, Row


class KeyOwners:
    """For one template. It has no `columns` if several rows may give one of its keys."""

    def __init__(self, template: BoundTemplate, table: Table) -> None:
        self.template = template
        self.inverse = Inverse(
            with_values_for_stars(template) if template.wild and template.values else template, table
        )
        self.columns = self.inverse.columns if table.key else ()
        self.fits = re.compile(template.pattern, re.DOTALL).fullmatch

    def candidates(self, name: str) -> list[Key]:
        """Values of `columns`. None at all if two rows could have given the key, so that it goes."""
        try:
            return self.inverse.keys([name]) if len(self.inverse.cuts(name)) == 1 else []
        except Opaque:
            return []

    def given_by(
        self, rows: Iterable[Row], positions: Mapping[str, int], where: Expression | None = None
    ) -> Callable[[str], bool]:
        """Tells a key that one of the rows gives. One outside `where` may have taken a gone row's place unnoticed."""
        render = key_renderer(self.template, where, positions)
        given = {key for row in rows if (key := attempt(render, row))}
        if not self.template.wild:
            return given.__contains__
        fits = wildcards.matcher(given)
        return lambda name: fits(name.encode())


def with_values_for_stars(template: BoundTemplate) -> BoundTemplate:
    anything = replace(template.values[0], result=Column("", Kind.TEXT), columns=(), bare=None)
    texts, values = [], []
    for text, value in zip(template.texts, (*template.values, None), strict=True):
        texts += (parts := [unquote(part) for part in text.split("*")])
        values += [anything] * (len(parts) - 1) + ([value] if value else [])
    return replace(template, texts=tuple(texts), values=tuple(values))
