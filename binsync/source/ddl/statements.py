"""What the statement in a Query event may have done to tables, of which no row event tells.

The server ran the statement, so its syntax is right, and only enough of it is read to find the tables. Any doubt
counts as a change: a needless reconcile costs time, while a missed one leaves a sink wrong.
"""

import contextlib
import re
from dataclasses import dataclass, field, replace

from binsync.model.schema import TableName
from binsync.source.changes import Columns, Details
from binsync.source.ddl.alter_table import NO_COLUMNS, altered_tables, dropped_index
from binsync.source.ddl.details import TRIGGER_PREFIX, details
from binsync.source.ddl.housekeeping import is_housekeeping, is_housekeeping_write, may_call_stored_function, targets_of
from binsync.source.ddl.sql_tokens import WORD, TokenReader, Unrecognized, tokenize

# What CREATE, ALTER and DROP handle besides tables. The first three start the preamble of a view or a stored program.
OTHER_OBJECTS = (
    *("ALGORITHM", "DEFINER", "SQL SECURITY", "VIEW", "JSON", "PROCEDURE", "FUNCTION", "AGGREGATE FUNCTION"),
    *("TRIGGER", "EVENT", "PACKAGE", "LIBRARY", "USER", "ROLE", "SERVER", "INSTANCE", "RESOURCE GROUP"),
    *("TABLESPACE", "UNDO TABLESPACE", "LOGFILE GROUP", "SPATIAL REFERENCE SYSTEM", "DATABASE", "SCHEMA"),
)
HARMLESS = (
    *("GRANT", "REVOKE", "RENAME USER", "SET PASSWORD", "SET DEFAULT ROLE", "FLUSH", "INSTALL", "UNINSTALL"),
    *("OPTIMIZE", "ANALYZE TABLE", "ANALYZE TABLES", "REPAIR VIEW", "ALTER SEQUENCE", "DROP TEMPORARY"),
)
# A stored function that writes is logged as SELECT, and MariaDB's ANALYZE runs the statement that follows it.
WRITES = ("INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD", "WITH", "SELECT", "(", "VALUES", "DO", "CALL", "ANALYZE")
QUERIES = ("SELECT", "TABLE", "VALUES ROW", "VALUES (")
ACTIONS = tuple(f"ON {event} {action}" for event in ("DELETE", "UPDATE") for action in ("CASCADE", "SET"))


@dataclass(frozen=True)
class Effect:
    """Names of tables and databases keep the letter case that the statement gave them."""

    is_write: bool = False  # DML. Through triggers, views and cascades it may have changed any table.
    is_schema_change: bool = False
    tables: dict[TableName, Columns] = field(default_factory=dict)
    creates_empty: bool = False  # The table didn't exist before, and any rows that it gets are logged.
    adds_cascade: bool = False  # It may have given one of `tables` a foreign key with an action.
    dropped_databases: frozenset[str] = frozenset()
    mentions: frozenset[str] | None = None  # For a statement that wasn't understood: its names, in lower case.
    written: frozenset[TableName] = frozenset()  # By DML that can have changed no other table.
    targets: frozenset[TableName] = frozenset()  # Those that any DML names, so far as it was understood.
    details: Details = field(default_factory=Details)


def classify(
    sql: str, database: str, *, ansi_quotes: bool = False, backslash_escapes: bool = True, ignores_case: bool = False
) -> Effect:
    """`database` is the event's default one. `ignores_case` is the server's lower_case_table_names."""
    try:
        effect = statement(TokenReader(tokenize(sql, ansi_quotes, backslash_escapes)), database, ignores_case)
        acts = bool(effect.tables) and TokenReader(tokenize(sql, ansi_quotes, backslash_escapes)).find(*ACTIONS)
        effect = replace(effect, adds_cascade=acts)
        with contextlib.suppress(Unrecognized):
            if effect.tables or TRIGGER_PREFIX in sql[:1000]:
                found = details(TokenReader(tokenize(sql, ansi_quotes, backslash_escapes)), database)
                return replace(effect, details=found, is_schema_change=effect.is_schema_change or found != Details())
        return effect
    except Unrecognized:
        pass
    try:
        names = [token.text for token in tokenize(sql, ansi_quotes, backslash_escapes) if token.is_name]
    except Unrecognized:
        names = re.findall(WORD, sql) + sql.split("`")[1:-1]
    return Effect(is_schema_change=True, mentions=frozenset(map(str.lower, names)))


def statement(reader: TokenReader, database: str, ignores_case: bool) -> Effect:
    while reader.accept("SET STATEMENT"):
        reader.until("FOR")
        if reader.at_end():
            raise Unrecognized
    if reader.at_end() or reader.accept(*HARMLESS):
        return Effect()
    if reader.peek().keyword in WRITES:
        targets, rest = targets_of(reader, database)
        is_contained = bool(targets) and is_housekeeping_write(targets, rest, ignores_case)
        return Effect(is_write=not is_contained, written=targets if is_contained else frozenset(), targets=targets)
    if reader.accept("CREATE"):
        return create(reader, database, ignores_case)
    if reader.accept("ALTER"):
        return alter(reader, database)
    if reader.accept("DROP"):
        return drop(reader, database)
    reader.expect("TRUNCATE TABLE", "TRUNCATE", "RENAME TABLE", "RENAME TABLES", "REPAIR TABLE", "REPAIR TABLES")
    return listed_tables(reader, database)


def create(reader: TokenReader, database: str, ignores_case: bool) -> Effect:
    if reader.accept("OR REPLACE DATABASE", "OR REPLACE SCHEMA"):
        return dropped_database(reader)
    replaces = reader.accept("OR REPLACE")
    if reader.accept(*OTHER_OBJECTS):
        return Effect()
    # In row format the SELECT is left out of the log. Where it is kept, it may call a function that writes.
    if reader.accept("TEMPORARY"):
        return Effect(is_write=reader.find("SELECT"))
    if reader.accept("TABLE", "SEQUENCE"):
        reader.accept("IF NOT EXISTS")
        table = reader.table(database)
        selects = reader.find(*QUERIES)
        writes = selects and (not is_housekeeping(table, ignores_case) or may_call_stored_function(reader))
        return Effect(writes, is_schema_change=True, tables={table: None}, creates_empty=not (selects or replaces))
    reader.accept("UNIQUE", "FULLTEXT", "SPATIAL", "VECTOR")
    reader.expect("INDEX")
    reader.until("ON")
    return Effect(is_schema_change=True, tables={reader.table(database): NO_COLUMNS})


def alter(reader: TokenReader, database: str) -> Effect:
    if reader.accept(*OTHER_OBJECTS):
        return Effect()
    reader.accept("ONLINE")
    ignore = reader.accept("IGNORE ONLINE", "IGNORE")
    reader.expect("TABLE")
    reader.accept("IF EXISTS")
    return Effect(is_schema_change=True, tables=altered_tables(reader, database, ignore))


def drop(reader: TokenReader, database: str) -> Effect:
    if reader.accept("DATABASE", "SCHEMA"):
        return dropped_database(reader)
    if reader.accept(*OTHER_OBJECTS):
        return Effect()
    if reader.accept("INDEX"):
        columns = dropped_index(reader)
        reader.expect("ON")
        return Effect(is_schema_change=True, tables={reader.table(database): columns})
    reader.expect("TABLE", "TABLES", "SEQUENCE")
    return listed_tables(reader, database)


def dropped_database(reader: TokenReader) -> Effect:
    reader.accept("IF EXISTS")
    return Effect(is_schema_change=True, dropped_databases=frozenset(reader.dotted_name()))


def listed_tables(reader: TokenReader, database: str) -> Effect:
    reader.accept("IF EXISTS")
    tables = [reader.table(database)]
    while reader.accept(",", "TO"):
        tables.append(reader.table(database))
    while not reader.at_end():
        reader.expect("RESTRICT", "CASCADE", "QUICK", "EXTENDED", "USE_FRM", "FORCE")
    return Effect(is_schema_change=True, tables=dict.fromkeys(tables))
