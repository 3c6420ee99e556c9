"""A second reading of DDL that was understood, for what lets a lane repair less."""

from binsync.source.changes import Details
from binsync.source.ddl.alter_table import clause_columns, column
from binsync.source.ddl.sql_tokens import TokenReader

TRIGGER_PREFIX, LAST_TRIGGER = "pt_osc_", "_ins"


def details(reader: TokenReader, database: str) -> Details:
    """Raises Unrecognized."""
    while reader.accept("SET STATEMENT"):
        reader.until("FOR")
    if reader.accept("ALTER"):
        reader.until("TABLE")
        reader.accept("IF EXISTS")
        reader.table(database)
        return alteration(reader)
    if reader.accept("RENAME TABLE", "RENAME TABLES"):
        reader.accept("IF EXISTS")
        names = [reader.table(database)]
        while reader.accept(",", "TO"):
            names.append(reader.table(database))
        return Details(renames=tuple(zip(names[::2], names[1::2], strict=False)))
    if reader.accept("CREATE DEFINER =", "CREATE TRIGGER"):
        return trigger(reader, database)
    if reader.accept("DROP TRIGGER"):
        reader.accept("IF EXISTS")
        name = reader.table(database)
        return Details(unfed_in=name.database if name.table.startswith(TRIGGER_PREFIX) else "")
    return Details()


def alteration(reader: TokenReader) -> Details:
    if reader.accept("DROP PARTITION", "TRUNCATE PARTITION"):
        return Details(only_removes_rows=True)
    added, redefined, others, drops_constraint = set[str](), set[str](), set[str](), False
    while not reader.at_end():
        tokens = list(reader.until(","))
        columns, clause = clause_columns(TokenReader(tokens)) or frozenset(), TokenReader(tokens)
        if clause.accept("ADD"):
            added |= columns
        elif clause.accept("MODIFY") or (clause.accept("CHANGE") and column(clause) == column(clause)):
            redefined |= columns
        else:
            others |= columns
            drops_constraint |= clause.accept("DROP FOREIGN KEY", "DROP CONSTRAINT")
    return Details(frozenset(added - others), frozenset(redefined - others), drops_constraint=drops_constraint)


def trigger(reader: TokenReader, database: str) -> Details:
    """The server logs it with its definer first."""
    head = list(reader.until("AFTER"))
    name = head[-1].text if head else ""
    if name.startswith(TRIGGER_PREFIX) and name.endswith(LAST_TRIGGER) and reader.accept("INSERT ON"):
        return Details(fed_from=reader.table(database))
    return Details()
