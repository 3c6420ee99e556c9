"""Random tables decode from the binlog to what a SELECT gives, to what MySQL prints, and as mysql-replication does."""

import datetime
import json
import random
from decimal import Decimal

import pytest
from pymysqlreplication import BinLogStreamReader
from pymysqlreplication.row_event import WriteRowsEvent

from binsync.model.schema import Kind
from binsync.model.values import dump
from tests.source.logged import Logged, exact
from tests.source.random_tables import random_table


def replayed(changes):
    """The rows that the changes leave, by their first value. Each before image must be the row as it last was."""
    table = {}
    for before, after in changes:
        if before:
            assert exact(before) == exact(table.pop(before[0])[: len(before)])
        if after:
            table[after[0]] = after
    return [table[id] for id in sorted(table)]


@pytest.mark.parametrize("seed", range(25))
def test_the_binlog_replays_to_what_a_select_gives(db, seed):
    chance = random.Random(seed)
    create, script = random_table(chance, width=chance.choice([1, 7, 8, 15, 30, 40]), rows=25)
    db.sql(create)
    logged = Logged(db, script)
    selected = [dict(zip(logged.columns, row, strict=True)) for row in logged.selected()]
    others = [name for name in logged.columns if name != "id"]

    assert logged.layout.table == logged.table
    assert len(selected) == 20
    for count in (len(others), 0, *(chance.randint(0, len(others)) for _ in range(4))):
        columns = ["id", *chance.sample(others, count)]
        rows = replayed(logged.changes(columns, chance.randint(1, len(columns))))
        assert exact(rows) == exact([tuple(row[name] for name in columns) for row in selected])


def printed_by_us(column, value):
    match column.kind:
        case Kind.DATETIME | Kind.TIMESTAMP:
            return value.replace("T", " ").removesuffix("Z")
        case Kind.SET:
            return ",".join(value)
        case Kind.BINARY:
            return value.hex().upper()
        case Kind.JSON | Kind.GEOMETRY | Kind.DOUBLE:
            return json.loads(dump(value))
    return str(value)


def printed_by_mysql(db, column):
    forms = {Kind.BINARY: "HEX({})", Kind.BIT: "{} + 0", Kind.YEAR: "{} + 0", Kind.GEOMETRY: "ST_AsGeoJSON({})"}
    form = forms.get(column.kind, "{}").format(column.name)
    rows = db.sql(f"SET time_zone = '+00:00'; SELECT CONVERT({form} USING utf8mb4) FROM t ORDER BY id")
    parse = json.loads if column.kind in (Kind.JSON, Kind.GEOMETRY, Kind.DOUBLE) else str
    return [None if text is None else parse(text) for (text,) in rows]


@pytest.mark.parametrize("seed", range(100, 104))
def test_decoded_values_are_those_that_mysql_prints(db, seed):
    create, script = random_table(random.Random(seed), width=35, rows=25)
    db.sql(create)
    logged = Logged(db, script)
    for column in logged.table.columns:
        if column.kind is not Kind.FLOAT:  # MySQL prints only six digits of it.
            values = [value for _, value in replayed(logged.changes(["id", column.name]))]
            ours = [None if value is None else printed_by_us(column, value) for value in values]
            assert ours == printed_by_mysql(db, column), column


def test_mysql_replication_agrees_on_the_types_that_it_reads_right(db):
    chance = random.Random(0)
    db.sql(
        "CREATE TABLE t (id BIGINT PRIMARY KEY, n DECIMAL(30,11), d DOUBLE, s TEXT, at DATETIME(6), e ENUM('a','b'))"
    )
    values = ", ".join(
        f"({chance.randint(-(2**63), 2**63)}, {chance.uniform(-1e9, 1e9):.11f}, RAND({n}), REPEAT('é', {n}), "
        f"'2001-01-01' + INTERVAL {chance.randrange(10**15)} MICROSECOND, {1 + n % 2})"
        for n in range(200)
    )
    file, position = db.sql("SHOW BINARY LOGS")[-1][:2]
    logged = Logged(db, f"INSERT INTO t VALUES {values}")
    settings = {"host": db.address.host, "port": db.address.port, "user": "root"}
    reader = BinLogStreamReader(
        settings, server_id=4242, log_file=file, log_pos=position, resume_stream=True, only_events=[WriteRowsEvent]
    )
    theirs = [tuple(row["values"].values()) for event in reader for row in event.rows]
    reader.close()

    ours = [
        (id, Decimal(n), d, s, datetime.datetime.fromisoformat(at), e) for _, (id, n, d, s, at, e) in logged.changes()
    ]
    assert len(ours) == 200
    assert ours == theirs


def test_columns_of_any_type_that_were_put_into_json_read_the_same_both_ways(db):
    if db.server.mariadb:
        pytest.skip("MariaDB stores JSON as text")
    create, script = random_table(random.Random(7), width=45, rows=10)
    db.sql(f"{create}; {script}; RENAME TABLE t TO source; CREATE TABLE t (id INT PRIMARY KEY, j JSON)")
    values = ", ".join(f"c{n}" for n in range(45))
    logged = Logged(db, f"SET sql_mode = ''; INSERT INTO t SELECT id, JSON_ARRAY({values}) FROM source ORDER BY id")

    assert exact(replayed(logged.changes())) == exact(logged.selected())
