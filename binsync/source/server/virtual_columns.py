"""Which of a table's virtual columns depend on the session's time zone, as DATE(ts) of a TIMESTAMP does.

The server computes such a column in the writer's zone for the binlog and for an index, and in ours for a SELECT.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from binsync.model.schema import Column, Formula, Kind
from binsync.source.ddl.sql_tokens import Token, tokenize

STRING = r"'(?:[^'\\]|\\.|'')*'"
PIECES = re.compile(rf"(?P<name>`(?:[^`]|``)*`)|{STRING}|(?P<start>GENERATED ALWAYS AS \()|[(\n]|\)( VIRTUAL)?", re.S)
# MySQL prints each literal with the character set of the session that made the column. ASCII is alike in these.
INTRODUCED = re.compile(rf"`(?:[^`]|``)*`|(?:\b_(?:utf8mb[34]|utf8|latin1|ascii))?({STRING})", re.S)
CONVERTERS = ("FROM_UNIXTIME", "UNIX_TIMESTAMP")


def with_formulas(columns: Sequence[Column], definition: str) -> tuple[Column, ...]:
    """`definition` is what SHOW CREATE TABLE gives. information_schema escapes an expression's quotes wrongly."""
    expressions = dict(_expressions(definition))
    known = {column.name.lower(): column for column in columns}
    # In the table's order, since a generated column may refer only to earlier ones.
    for column in columns:
        if sql := expressions.get(column.name):
            tokens = list(tokenize(sql, ansi_quotes=False, backslash_escapes=True))
            named = {at: known[token.text.lower()] for at, token in enumerate(tokens) if _is_column(token, known)}
            if _depends_on_zone(column, tokens, named):
                through = (name for each in named.values() if each.zoned for name in each.zoned.inputs)
                inputs = tuple(dict.fromkeys([*through, *(each.name for each in named.values())]))
                known[column.name.lower()] = replace(column, zoned=Formula(_without_introducers(sql), inputs))
    return tuple(known[column.name.lower()] for column in columns)


def _expressions(definition: str) -> Iterator[tuple[str, str]]:
    """The virtual columns' names and expressions. Each column has a line, which its name begins."""
    name, start, depth = "", 0, 0
    for piece in PIECES.finditer(definition):
        if piece["start"]:
            start, depth = piece.end(), 1
        elif depth:
            depth += (piece[0] == "(") - piece[0].startswith(")")
            if not depth and piece[0].endswith("VIRTUAL"):
                yield name, definition[start : piece.start()]
        elif piece[0] == "\n":
            name = ""
        elif piece["name"] and not name:
            name = piece[0][1:-1].replace("``", "`")


def _is_column(token: Token, known: dict[str, Column]) -> bool:
    return token.is_name and not token.keyword and token.text.lower() in known  # The server quotes each name.


def _depends_on_zone(column: Column, tokens: Sequence[Token], named: dict[int, Column]) -> bool:
    """A TIMESTAMP is an instant, and becomes a date and a time only by a zone. So does the reverse."""
    words = ["", "", *(token.keyword for token in tokens)]
    conversions = sum(word in CONVERTERS for word in words)
    for at, each in named.items():
        before, after = words[at : at + 2], words[at + 3 : at + 6]
        if each.zoned:
            return True
        if each.kind is not Kind.TIMESTAMP:
            continue
        if before == ["UNIX_TIMESTAMP", "("] and after[:1] == [")"]:
            conversions -= 1
        elif not (after[:2] == ["IS", "NULL"] or after in (["IS", "NOT", "NULL"], ["AT", "TIME", "ZONE"])):
            return True
    return conversions > 0 or column.kind is Kind.TIMESTAMP


def _without_introducers(sql: str) -> str:
    return INTRODUCED.sub(lambda found: found[1] if found[1] and found[1].isascii() else found[0], sql)
