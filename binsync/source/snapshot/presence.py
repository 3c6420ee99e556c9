"""Which of many tables have a row with one of some keys, in few queries."""

import itertools
from collections.abc import Sequence

from binsync.model.schema import Table, TableName, quote_name
from binsync.model.values import Key
from binsync.source.server.session import Session
from binsync.source.snapshot import literals

TABLES_PER_QUERY, KEYS_PER_QUERY = 100, 20_000


def tables_having(
    session: Session, tables: Sequence[Table], columns: Sequence[str], keys: Sequence[Key]
) -> set[TableName]:
    """One table is not asked, as reading its rows costs the same."""
    if len(tables) == 1:
        return {tables[0].name}
    found, step = set(), max(min(TABLES_PER_QUERY, KEYS_PER_QUERY // len(keys)), 1)
    conditions = {each: literals.matching(each, keys) for each in {tuple(map(t.column, columns)) for t in tables}}
    selects = (
        f"(SELECT {place} FROM {quote_name(*table.name)} WHERE {conditions[tuple(map(table.column, columns))]} LIMIT 1)"
        for place, table in enumerate(tables)
    )
    while sql := " UNION ALL ".join(itertools.islice(selects, step)):
        found |= {tables[place].name for (place,) in session.query(sql)}
    return found
