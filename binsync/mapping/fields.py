"""A list of `fields`, compiled; and faults that know their place in the rule."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from binsync.errors import Unfit
from binsync.mapping.expressions import Expression, compile_field
from binsync.model.batch import STAMP
from binsync.model.collation import Dialect
from binsync.model.schema import Kind, Table

UNFIT_FOR_KEYS = (Kind.JSON, Kind.GEOMETRY, Kind.VECTOR, Kind.SET)

Path = tuple[str | int, ...]


class Misfit(Unfit):
    """With the place in the rule that it concerns."""

    def __init__(self, message: str, path: Path) -> None:
        super().__init__(message)
        self.path = path


@contextlib.contextmanager
def located(*path: str | int) -> Iterator[None]:
    try:
        yield
    except Misfit:
        raise
    except Unfit as error:
        raise Misfit(str(error), path) from None


def compile_fields(
    texts: Sequence[str], table: Table, dialect: Dialect, at: Path = (), spelled_by_table: bool = False
) -> list[Expression]:
    fields: list[Expression] = []
    for number, text in enumerate(texts):
        with located(*at, "fields", number):
            for sql in [column.name for column in table.columns] if text == "*" else [text]:
                expression = compile_field(sql, table, dialect)
                expression = expression if spelled_by_table else as_written(expression, sql)
                require_free_name(expression.result.name, fields)
                fields.append(expression)
    return fields


def as_written(field: Expression, sql: str) -> Expression:
    """A field has the rule's letter case, as in a SELECT, so that it keeps its name when the column's case changes."""
    name, text = field.result.name, sql.rstrip("`) \t\r\n")
    spelled = text[-len(name) :]
    if spelled == name or spelled.lower() != name.lower() or "--" in text or "#" in text:
        return field
    return replace(field, result=replace(field.result, name=spelled))


def require_free_name(name: str, fields: Sequence[Expression]) -> None:
    if name == STAMP:
        raise Unfit(f"the field `{STAMP}` is reserved; list the fields, and give this one another name")
    if any(other.result.name == name for other in fields):
        raise Unfit(f"two fields are called `{name}`; drop one, or give it another name")
