"""How an index lane finds the rows that a cascade changed.

Each document records its row's cascading foreign keys. That isn't enough for a table in the middle of a chain,
whose rows have no documents, nor for rows that a `where` on the foreign key keeps out. Those tables get a rule
of our own, which writes only the keys to a hidden index.
"""

from collections.abc import Mapping, Sequence

from binsync.config.sections import Output
from binsync.errors import Unfit
from binsync.mapping.binding import Binding, BoundTemplate, Documents
from binsync.mapping.expressions import compile_field
from binsync.mapping.foreign_keys.cascades import CascadeGraph, lowered, sets_off
from binsync.mapping.foreign_keys.references import Links, Reference
from binsync.model.collation import Dialect
from binsync.model.schema import Table, TableName

RULE_PREFIX = "binsync links of "


def links_of(
    child: TableName, tables: Mapping[TableName, Table], graph: CascadeGraph, dialect: Dialect
) -> Links | None:
    """None if the table's rows can't be found again after a cascade."""
    table = tables[child]
    above = graph.above(table.name)
    below = [key for key in graph.below(table.name) if any(sets_off(higher, key) for higher in above)]
    if not above:
        return Links()
    try:
        referenced = tuple(dict.fromkeys(table.column(name).name for key in below for name in key.parent_columns))
        references = tuple(Reference(table, key.columns, dialect) for key in above)
        for key in (key for key in above if key.parent in tables):
            if spellings(table, key.columns) != spellings(tables[key.parent], key.parent_columns):
                return None
    except Unfit:
        return None
    # Where a cascade changes a referenced column, the old value must live on in a document with the old id.
    moving = lowered(referenced) & lowered(name for key in above for name in key.columns)
    return Links(references, referenced) if (table.key or not referenced) and moving <= lowered(table.key) else None


def spellings(table: Table, names: Sequence[str]) -> list[object]:
    """What decides a value's text. InnoDB compares stored forms, so it can match two ENUMs with other labels."""
    return [(column.kind, column.scale, column.labels) for column in map(table.column, names)]


def needs_own_rule(links: Links, bindings: Sequence[Binding]) -> bool:
    filtering = [each.table.column(name) for each in bindings if each.where for name in each.where.columns]
    if any(each.transform for each in bindings):  # It may keep rows out, by any column.
        return True
    return bool(links.referenced) or any(column.generated or column.name in links.columns() for column in filtering)


def link_rule(table: TableName) -> str:
    return f"{RULE_PREFIX}{table}"


def link_binding(table: Table, output: Output, dialect: Dialect) -> Binding:
    values = tuple(compile_field(name, table, dialect) for name in table.key)
    address = BoundTemplate((f"{table.name}:", *[":"] * (len(values) - 1), ""), values, "", escaped=True)
    return Binding(link_rule(table.name), table, False, documents=[Documents(output.target, address, None, output)])


def is_searchable(tables: Sequence[TableName], links: Mapping[TableName, Links | None]) -> bool:
    return all(links.get(table) is not None for table in tables)
