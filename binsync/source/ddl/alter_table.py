"""What the clauses of an ALTER TABLE may do to the table's rows. A clause that isn't known may do anything."""

from binsync.model.schema import TableName
from binsync.source.changes import Columns
from binsync.source.ddl.sql_tokens import TokenReader, Unrecognized

NO_COLUMNS: Columns = frozenset()

INDEXES = ("INDEX", "KEY", "UNIQUE", "FULLTEXT", "SPATIAL", "VECTOR INDEX", "FOREIGN KEY", "CHECK", "CONSTRAINT")
NOT_COLUMNS = ("PRIMARY", "PARTITION", "SYSTEM VERSIONING", "PERIOD FOR", "PERIOD IF")
HARMLESS_CLAUSES = (
    *("ALTER", "RENAME INDEX", "RENAME KEY", "DISABLE KEYS", "ENABLE KEYS", "ORDER BY"),
    *("WITH VALIDATION", "WITHOUT VALIDATION"),
)
HARMLESS_OPTIONS = (
    *("ALGORITHM", "LOCK", "COMMENT", "AUTO_INCREMENT", "CHARACTER SET", "CHAR SET", "CHARSET", "COLLATE"),
    *("ROW_FORMAT", "KEY_BLOCK_SIZE", "COMPRESSION", "ENCRYPTION", "TABLESPACE", "AUTOEXTEND_SIZE"),
    *("STATS_AUTO_RECALC", "STATS_PERSISTENT", "STATS_SAMPLE_PAGES", "AVG_ROW_LENGTH", "MIN_ROWS", "MAX_ROWS"),
    *("CHECKSUM", "DELAY_KEY_WRITE", "PACK_KEYS", "PAGE_CHECKSUM", "PAGE_COMPRESSED", "ENCRYPTED", "TRANSACTIONAL"),
)
HARMLESS_PARTITIONING = (
    "REMOVE PARTITIONING",
    *(f"{verb} PARTITION" for verb in ("ADD", "COALESCE", "REBUILD", "OPTIMIZE", "ANALYZE", "CHECK")),
)
ENGINES_THAT_KEEP_ROWS = ("INNODB", "MYISAM", "ARIA", "ROCKSDB")


def altered_tables(reader: TokenReader, database: str, ignore: bool) -> dict[TableName, Columns]:
    """`reader` stands at the table's name. With IGNORE, rows that no longer fit are dropped."""
    table = reader.table(database)
    columns = None if ignore else NO_COLUMNS
    others: list[TableName] = []
    while not reader.at_end():
        # These come last, and list partitions with commas.
        if reader.accept(*HARMLESS_PARTITIONING):
            break
        if reader.accept("REORGANIZE PARTITION"):
            # Ranges must cover what they covered, but a row whose value is left out of a list is deleted unlogged.
            columns = columns if reader.find("VALUES LESS THAN") else None
            break
        clause = reader.until(",")
        if other := other_table(clause, database or table.database):
            others.append(other)
        columns = union(columns, None if other else clause_columns(clause))
    return {table: columns} | dict.fromkeys(others)


def other_table(clause: TokenReader, database: str) -> TableName | None:
    """The table that rows move to or from. Reads nothing of a clause that has none."""
    if clause.accept("EXCHANGE PARTITION", "CONVERT PARTITION"):
        clause.take()
        clause.expect("WITH TABLE", "TO TABLE")
        return clause.table(database)
    if clause.peek(1).keyword in ("COLUMN", "INDEX", "KEY"):
        return None
    if clause.accept("CONVERT TABLE", "RENAME TO", "RENAME AS", "RENAME =", "RENAME"):
        return clause.table(database)
    return None


def clause_columns(clause: TokenReader) -> Columns:
    if clause.accept(*HARMLESS_CLAUSES):
        return NO_COLUMNS
    if clause.accept("ADD"):
        clause.accept("COLUMN")
        clause.accept("IF NOT EXISTS")
        if not clause.accept("("):
            return added(clause)
        definitions, columns = clause.until(")"), NO_COLUMNS
        while not definitions.at_end():
            columns = union(columns, added(definitions.until(",")))
        return columns
    if clause.accept("DROP"):
        if clause.accept(*NOT_COLUMNS):
            return None
        return dropped_index(clause) if clause.accept(*INDEXES) else frozenset([column(clause)])
    if clause.accept("MODIFY"):
        return defined(clause, column(clause))
    if clause.accept("CHANGE"):
        return defined(clause, column(clause), column(clause))
    if clause.accept("RENAME COLUMN"):
        old = column(clause)
        clause.expect("TO")
        return frozenset([old, column(clause)])
    return NO_COLUMNS if harmless_options(clause) else None


def added(definition: TokenReader) -> Columns:
    if definition.accept(*NOT_COLUMNS):
        return None
    if definition.accept(*INDEXES):
        return None if definition.find("PRIMARY KEY") else NO_COLUMNS
    return defined(definition, column(definition))


def defined(definition: TokenReader, *names: str) -> Columns:
    """In a column's definition, KEY alone means PRIMARY KEY."""
    while not definition.at_end():
        if not definition.accept("UNIQUE KEY") and definition.take().keyword == "KEY":
            return None
    return frozenset(names)


def dropped_index(reader: TokenReader) -> Columns:
    reader.accept("IF EXISTS")
    return None if reader.take().text.upper() == "PRIMARY" else NO_COLUMNS


def column(clause: TokenReader) -> str:
    clause.accept("COLUMN")
    clause.accept("IF EXISTS")
    return clause.dotted_name()[-1].lower()


def harmless_options(clause: TokenReader) -> bool:
    """Table options need no commas between them, so each is looked at."""
    try:
        while not clause.at_end():
            if clause.accept("PARTITION BY", "REMOVE PARTITIONING"):
                return not clause.find("BLACKHOLE")
            if clause.accept("ENGINE =", "ENGINE"):
                if clause.take().text.upper() not in ENGINES_THAT_KEEP_ROWS:
                    return False
            elif not clause.accept("DEFAULT", "FORCE"):
                clause.expect(*HARMLESS_OPTIONS)
                clause.accept("=")
                clause.take()
    except Unrecognized:
        return False
    return True


def union(first: Columns, second: Columns) -> Columns:
    return None if first is None or second is None else first | second
