"""The tables that could serve as an include's `through`."""

from binsync.model.schema import TableName
from binsync.source.server.session import Session


def link_tables(session: Session, parent: TableName, child: TableName) -> list[str]:
    """Those in the parent's database that have a foreign key to each of the two."""
    refers_to = "(referenced_table_schema, referenced_table_name) = (%s, %s)"
    rows = session.query(
        "SELECT table_name FROM information_schema.key_column_usage "
        f"WHERE table_schema = %s AND ({refers_to} OR {refers_to}) GROUP BY table_name "
        f"HAVING MAX({refers_to}) AND MAX({refers_to}) AND COUNT(DISTINCT constraint_name) > 1",
        [parent.database, *(*parent, *child) * 2],
    )
    return sorted(name for (name,) in rows)
