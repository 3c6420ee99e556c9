"""Reading a table in chunks, each with one SELECT that takes no lock. MySQL orders and compares the keys."""

import weakref
from collections.abc import Sequence

import orjson

from binsync.errors import Unfit
from binsync.model.json_templates import Prerender
from binsync.model.schema import Column, Kind, Table, TableName, quote_name
from binsync.model.values import Key, Row
from binsync.source.server.session import Session
from binsync.source.snapshot import literals, results
from binsync.source.tables import Chunk

CHUNK_BYTES = 8 << 20
STRINGS, UNBOUNDED, LARGE_VALUE = (Kind.TEXT, Kind.BINARY), (Kind.JSON, Kind.GEOMETRY, Kind.VECTOR), 65535
LONG_SORT = ("max_sort_length = 16384", "sort_buffer_size = 4194304")
BY_OWN_INDEX = "optimizer_switch = 'prefer_ordering_index=off'"

# How many rows filled the last chunk, where bytes ended it. What a query sends beyond that is read only to be dropped.
_rows_that_fit: weakref.WeakKeyDictionary[Session, dict[tuple[TableName, tuple[str, ...]], int]] = (
    weakref.WeakKeyDictionary()
)


def read_chunk(
    session: Session,
    table: Table,
    columns: Sequence[str],
    after: Key | None,
    limit: int,
    matching: tuple[Sequence[str], Sequence[Key]] | None = None,
    condition: str | None = None,
    until: Key | None = None,
    prerender: Prerender | None = None,
) -> Chunk:
    """Up to `limit` rows in key order; fewer if they are large, so only `next` tells whether the table has ended.

    With `matching`, only rows in which the named columns equal one of the keys. `condition` is SQL of our own.
    """
    if not table.key:
        raise Unfit(
            f"{table.name} can't be read in chunks without a primary key, or a unique key without NULLs; add one"
        )
    wanted, key = tuple(map(table.column, columns)), tuple(map(table.column, table.key))
    conditions = [] if after is None else [literals.after(key, after)]
    if until is not None:
        conditions.append(literals.until(key, until))
    if condition:
        conditions.append(condition)
    if matching:
        conditions.append(literals.matching([table.column(name) for name in matching[0]], matching[1]))
    fitting, subject = _rows_that_fit.setdefault(session, {}), (table.name, tuple(columns))
    limit = min(limit, fitting.get(subject, limit))
    # No index gives the order of matches, of a key with both ASC and DESC parts, or of a prefix key.
    sorts = bool(matching or condition) or len(key) > 1 or key[0].kind in STRINGS
    is_lookup = bool(matching and tuple(matching[0]) in table.unique_keys and tuple(matching[0]) != table.key)
    where = " AND ".join(f"({condition})" for condition in conditions) or "TRUE"
    sql = f"{_select_keyword(session, key, is_lookup)} {_clauses(table, wanted, key, where, limit + 1, sorts)}"

    size, last, more = 0, b"", False
    rows: list[Row] = []
    with results.packets(session, sql) as blocks:
        parse = results.row_parser(wanted, prerender, results.json_places(session))
        for block in blocks:
            taken = block[: limit - len(rows)] if size < CHUNK_BYTES else []
            try:
                rows += [*map(parse, taken)]
            except orjson.JSONEncodeError:  # The mapper will meet it too, and knows what to do with that row.
                rows += map(results.row_parser(wanted), taken)
            size += sum(map(len, taken))
            last = taken[-1] if taken else last
            if more := len(taken) < len(block):
                break
    if rows:
        fitting[subject] = CHUNK_BYTES * len(rows) // size + 1
    return Chunk(rows, _position(wanted, key, last) if more else None, size)


def key_after(session: Session, table: Table, after: Key, rows: int) -> Key | None:
    """The server steps over the rows between, which takes a fraction of the time that sending them would."""
    key = tuple(map(table.column, table.key))
    sql = f"{_select_keyword(session, key, False)} {_clauses(table, (), key, literals.after(key, after), 2, False)}"
    with results.packets(session, f"{sql} OFFSET {rows - 1:d}") as blocks:
        found = [packet for block in blocks for packet in block]
    return _position((), key, found[0]) if found[1:] else None


def _clauses(table: Table, wanted: Sequence[Column], key: Sequence[Column], where: str, limit: int, sorts: bool) -> str:
    """All that follows the word SELECT. Behind the wanted columns come those that `_position` reads."""
    outputs = ", ".join(
        [*map(results.selected, (*wanted, *key)), *map(literals.stored_form, key), *results.zone_inputs(wanted)]
    )
    name, order = quote_name(*table.name), ", ".join(quote_name(column.name) for column in key)
    chunk = f"FROM {name} WHERE {where} ORDER BY {order} LIMIT {limit:d}"
    if sorts and any(column.kind in UNBOUNDED or column.size >= LARGE_VALUE for column in wanted):
        # MySQL sorts whole rows, and fails on one that is larger than its buffer. So sort only their keys.
        chunk = f"FROM (SELECT {order} {chunk}) AS chunk JOIN {name} AS whole USING ({order}) ORDER BY {order}"
        outputs = f"STRAIGHT_JOIN {outputs}"
    return f"{outputs} {chunk}"


def _select_keyword(session: Session, key: Sequence[Column], is_lookup: bool) -> str:
    """By default a sort looks at only the first 1,024 bytes of a value, and a prefix key can be longer."""
    settings: tuple[str, ...] = LONG_SORT if any(column.kind in STRINGS for column in key) else ()
    if session.mariadb:
        return f"SET STATEMENT {', '.join(settings)} FOR SELECT" if settings else "SELECT"
    # With stale statistics, MySQL would scan the table in key order sooner than sort a few rows of another index.
    settings += (BY_OWN_INDEX,) * is_lookup
    # On a table that it takes for tiny, MySQL would join by hash, and then sort whole rows after all.
    return f"SELECT /*+ NO_BNL() {' '.join(f'SET_VAR({setting})' for setting in settings)} */"


def _position(wanted: tuple[Column, ...], key: tuple[Column, ...], packet: bytes) -> Key:
    row = results.row_parser((*wanted, *key, *[Column("", Kind.BINARY)] * len(key)))(packet)[len(wanted) :]
    return tuple(map(literals.position, key, row, row[len(key) :]))


def estimate_rows(session: Session, name: TableName) -> int:
    """From the engine's statistics, which can be off by half."""
    # MySQL would otherwise answer from a cache that is up to a day old.
    hint = "" if session.mariadb else "/*+ SET_VAR(information_schema_stats_expiry = 0) */"
    rows = session.query(
        f"SELECT {hint} table_rows FROM information_schema.tables WHERE table_schema = %s AND table_name = %s", name
    )
    return int(rows[0][0] or 0) if rows else 0
