"""Writes that tools log as statements: Amazon RDS's to `mysql.rds_*`, and pt-table-checksum's to `percona.checksums`.

A statement in general may change any table, through a trigger, a view or a stored function. These tables have no
triggers, so a statement that writes only to them, and calls only built-in functions, changes nothing else.
"""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain

from binsync.model.schema import TableName
from binsync.source.ddl.sql_tokens import END, Token, TokenReader, Unrecognized

MODIFIERS = ("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE")
# Before a bracket, any other word may name a stored function.
KEYWORDS = """
    ALL AND AS BETWEEN BY CASE CHECK DEFAULT DISTINCT DIV ELSE EXISTS FROM HAVING IN INDEX INTERVAL JOIN KEY LIKE NOT ON
    OR PARTITION SELECT THEN UNION UNIQUE USING VALUES WHEN WHERE XOR
    BIGINT BINARY CHAR DECIMAL INT INTEGER MEDIUMINT SMALLINT TINYINT VARBINARY VARCHAR"""
FUNCTIONS = """
    ABS AVG CAST CEIL CEILING COALESCE CONCAT CONCAT_WS CONNECTION_ID CONVERT CONVERT_TZ COUNT CURDATE CURRENT_DATE
    CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER CURTIME DATABASE DATE DATE_ADD DATE_FORMAT DATE_SUB DATEDIFF FLOOR
    FROM_UNIXTIME GREATEST HEX IF IFNULL ISNULL LAST_INSERT_ID LEAST LEFT LENGTH LOCALTIME LOCALTIMESTAMP LOWER MAX MD5
    MIN MOD NAME_CONST NOW NULLIF RAND REPEAT REPLACE RIGHT ROUND ROW SESSION_USER SUBSTR SUBSTRING SUBSTRING_INDEX SUM
    SYSDATE SYSTEM_USER TIME TIMESTAMP TIMESTAMPADD TIMESTAMPDIFF TRIM TRUNCATE UNHEX UNIX_TIMESTAMP UPPER USER UTC_DATE
    UTC_TIME UTC_TIMESTAMP UUID VALUE VERSION
    BINARY BIT_XOR CONV CRC32 FORMAT LPAD SHA1 SHA2"""
BUILT_IN = frozenset([*KEYWORDS.split(), *FUNCTIONS.split()])


def is_housekeeping(name: TableName, ignores_case: bool) -> bool:
    """Where the server minds letter case, `MySQL` is a database like any other."""
    database = name.database.lower() if ignores_case else name.database
    table = name.table.lower()
    return (database == "mysql" and table.startswith("rds_")) or (database, table) == ("percona", "checksums")


def targets_of(reader: TokenReader, database: str) -> tuple[frozenset[TableName], Iterable[Token]]:
    """The tables that a write names as its targets, and its other tokens. None if it isn't understood."""
    with suppress(Unrecognized):
        verb = reader.take().keyword
        while reader.accept(*MODIFIERS):
            pass
        if verb in ("INSERT", "REPLACE"):
            reader.accept("INTO")
            return frozenset([reader.table(database)]), reader
        if verb in ("UPDATE", "DELETE"):
            tables, rest = _joined_tables(reader, database, verb)
            return frozenset(tables), rest
    return frozenset(), ()


def is_housekeeping_write(targets: Iterable[TableName], rest: Iterable[Token], ignores_case: bool) -> bool:
    with suppress(Unrecognized):
        return all(is_housekeeping(table, ignores_case) for table in targets) and not may_call_stored_function(rest)
    return False


def may_call_stored_function(tokens: Iterable[Token]) -> bool:
    earlier = last = END
    for token in tokens:
        if token.keyword == "(" and last.is_name and (last.keyword not in BUILT_IN or earlier.keyword == "."):
            return True
        earlier, last = last, token
    return False


def _joined_tables(reader: TokenReader, database: str, verb: str) -> tuple[list[TableName], Iterable[Token]]:
    """Those that an UPDATE or a DELETE joins, since it may write to any; and the statement's other tokens."""
    if verb == "DELETE":
        reader.until("FROM")
    ends = ("SET",) if verb == "UPDATE" else ("WHERE", "ORDER")
    tables, others, depth, has_joined = [_table(reader, database)], [], 0, False
    while not reader.at_end() and (depth or reader.peek().keyword not in ends):
        others.append(token := reader.take())
        depth += (token.keyword == "(") - (token.keyword == ")")
        if depth:
            continue
        if token.keyword in (".", "FOR", "@"):  # As in `a.set` and FOR ORDER BY, the next word begins no clause.
            others.append(reader.take())
            depth += others[-1].keyword == "("
        elif token.keyword == "USING" and not has_joined:  # What came before it were these tables' aliases.
            tables = [_table(reader, database)]
        elif token.keyword in (",", "JOIN", "STRAIGHT_JOIN"):
            tables.append(_table(reader, database))
            has_joined |= token.keyword != ","
    return tables, chain(others, reader)


def _table(reader: TokenReader, database: str) -> TableName:
    """An alias in DELETE FROM ... USING needs no database. A table in brackets is Unrecognized."""
    return reader.table(database or "?")
