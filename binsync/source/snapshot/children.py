"""The queries of `include`: children by their parents' values, and parents by their children's."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

from pymysql.constants import ER

from binsync.errors import RowError
from binsync.model.schema import Column, Kind, quote_name
from binsync.model.values import Key, Row
from binsync.source.binlog.rows.charsets import charset
from binsync.source.server.session import MysqlError, Session
from binsync.source.snapshot import literals, results
from binsync.source.tables import Edge

COUNT = Column("", Kind.INTEGER)
# MySQL sorts whole rows, and fails on one that is larger than its buffer. It takes only as much of this as it needs.
ROOM_TO_SORT = "/*+ SET_VAR(sort_buffer_size = 33554432) */"


def names(columns: Sequence[str]) -> str:
    return ", ".join(map(quote_name, columns))


def read_children(
    session: Session,
    edges: Sequence[Edge],
    parents: Sequence[Key],
    link_columns: Sequence[str],
    columns: Sequence[str],
    order: Sequence[tuple[str, bool]] | None,
) -> Generator[tuple[Row, int], None, None]:
    """Each row with its size. With two edges, the first leads to a link table. With no order, rows are counted."""
    first, table = edges[0], edges[-1].child
    condition = literals.matching([first.child.column(name) for name in first.child_columns], parents)
    wanted = [table.column(name) for name in columns]
    source = f"{quote_name(*table.name)} WHERE {condition}"
    if len(edges) > 1:
        # The link's columns are renamed, so that no name needs its table.
        aliases = {name: f"binsync link {n}" for n, name in enumerate([*link_columns, *edges[1].parent_columns])}
        renamed = ", ".join(f"{quote_name(name)} AS {quote_name(alias)}" for name, alias in aliases.items())
        onward = [aliases[name] for name in edges[1].parent_columns]
        link = f"(SELECT {renamed} FROM {quote_name(*first.child.name)} WHERE {condition}) AS `binsync link`"
        source = f"{link} JOIN {quote_name(*table.name)} ON {' AND '.join(equalities(edges[1], onward))}"
        wanted[:0] = [replace(first.child.column(name), name=aliases[name]) for name in link_columns]
    outputs = ", ".join(map(results.selected, wanted))
    if order is None:
        # By the bytes, which the caller groups further: a join may be stricter than the column's collation.
        texts = [f"CAST({quote_name(column.name)} AS BINARY)" for column in wanted if column.kind is Kind.TEXT]
        groups = ", ".join([names([column.name for column in wanted]), *texts])
        sql, wanted = f"SELECT {outputs}, COUNT(*) FROM {source} GROUP BY {groups}", [*wanted, COUNT]
    else:
        outputs = ", ".join([outputs, *results.zone_inputs(map(table.column, [*columns, *dict(order)]))])
        terms = ", ".join(quote_name(name) + " DESC" * descends for name, descends in order)
        sql = f"SELECT {'' if session.mariadb else ROOM_TO_SORT} {outputs} FROM {source} ORDER BY {terms or 'NULL'}"
    parse = results.row_parser(tuple(wanted))
    try:
        with results.packets(session, sql) as blocks:
            for block in blocks:
                yield from zip(map(parse, block), map(len, block), strict=True)
    except MysqlError as error:
        if error.code != ER.OUT_OF_SORTMEMORY:
            raise
        raise RowError("the included rows are too large for MySQL to sort; include fewer `fields`") from None


def equalities(edge: Edge, aliases: Sequence[str]) -> Iterator[str]:
    """The join of a link table, whose columns have these aliases. MySQL's `=` alone would take '07' for 7."""
    for ours, alias, theirs, verbatim in zip(
        edge.parent_columns, aliases, edge.child_columns, edge.verbatim, strict=True
    ):
        link, child = replace(edge.parent.column(ours), name=alias), edge.child.column(theirs)
        sought = quote_name(alias)
        if (link.kind, child.kind) == (Kind.INTEGER, Kind.TEXT):  # An index of texts can't find a number.
            sought = f"CONVERT({as_text(link)} USING {charset(child.collation)}) COLLATE {child.collation}"
        yield f"{quote_name(theirs)} = {sought}"
        if verbatim:
            yield f"CAST({as_text(child)} AS BINARY) = CAST({as_text(link)} AS BINARY)"


def as_text(column: Column) -> str:
    """Adding 0 drops the padding of ZEROFILL."""
    return f"CONVERT({quote_name(column.name)}{' + 0' * (column.kind is Kind.INTEGER)} USING utf8mb4)"


def leading_to(edges: Sequence[Edge], condition: str) -> str:
    """From a condition on the last edge's child, one on the first edge's parent."""
    for edge in reversed(edges):
        children = f"SELECT {names(edge.child_columns)} FROM {quote_name(*edge.child.name)} WHERE {condition}"
        condition = f"({names(edge.parent_columns)}) IN ({children})"
    return condition
