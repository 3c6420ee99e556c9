import json
import random

import pytest

from binsync.errors import Unfit
from binsync.model.schema import TableName
from binsync.model.values import key_text
from binsync.source.server.catalog import Catalog
from binsync.source.server.session import MysqlError, Session
from binsync.source.snapshot.chunks import estimate_rows, read_chunk
from tests.engine.oracle import MYSQL, numbers, only_on
from tests.source.logged import chunks
from tests.source.random_tables import KEY_MAKERS

COUNT_TO = "WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {})"


@pytest.fixture
def session(db):
    with Session(db.address) as session:
        yield session


def table_of(db, session, script):
    db.sql(f"SET sql_mode = 'ALLOW_INVALID_DATES'; {script}")
    return Catalog(session).table(TableName(db.name, "t"))


def scan(session, table, limit, matching=None):
    """Column `n` of each row. No scan here has a thousand chunks, unless it goes in circles."""
    found, columns = [], [column.name for column in table.columns if column.name in ("n", "j")]
    for count, chunk in enumerate(chunks(session, table, columns, limit, matching)):
        assert count < 1000
        assert chunk.next is None or tuple(json.loads(json.dumps(chunk.next))) == chunk.next
        found += [row[0] for row in chunk.rows]
    return found


def in_mysqls_order(db, table):
    return [n for (n,) in db.sql(f"SET max_sort_length = 9999; SELECT n FROM t ORDER BY {', '.join(table.key)}")]


def rows_read(session):
    return sum(int(count) for _, count in session.query("SHOW SESSION STATUS LIKE 'Handler_read_%next'"))


@pytest.mark.parametrize("seed", range(44))
def test_any_key_is_scanned_in_order_and_finds_its_own_row(db, session, seed):
    chance = random.Random(seed)
    makers = [KEY_MAKERS[seed % len(KEY_MAKERS)], *chance.choices(KEY_MAKERS, k=chance.randint(0, 2))]
    columns = [maker(chance) for maker in makers]
    pools = [[column.value() for _ in range(30 // len(columns) ** 2 + 1)] for column in columns]
    definitions = ", ".join(f"k{n} {column.sql_type} NOT NULL" for n, column in enumerate(columns))
    key = ", ".join(f"k{n} {chance.choice(['ASC', 'ASC', 'DESC'])}" for n in range(len(columns)))
    if seed % 2:  # With a large column, keys are sorted apart from their rows.
        definitions += ", j JSON INVISIBLE"
    values = ", ".join(f"({n}, {', '.join(map(chance.choice, pools))})" for n in range(30))
    table = table_of(
        db, session, f"CREATE TABLE t (n INT, {definitions}, PRIMARY KEY ({key})); INSERT IGNORE t VALUES {values}"
    )
    expected = in_mysqls_order(db, table)

    assert scan(session, table, 1) == scan(session, table, 4) == expected
    keys = [tuple(map(key_text, row)) for row in read_chunk(session, table, table.key, None, 99).rows]
    assert scan(session, table, 3, (table.key, keys[::2])) == expected[::2]
    assert [scan(session, table, 3, (table.key, [key])) for key in keys] == [[n] for n in expected]


@pytest.mark.parametrize(
    ("column", "key", "values"),
    [
        ("ENUM('b', '', 'a')", "k", ["'invalid'", "1", "2", "3"]),
        ("ENUM('z', '😎', 'a')", "k", ["1", "2", "3"]),
        ("SET('', 'a')", "k", ["0", "1", "2", "3"]),
        ("VARCHAR(3) COLLATE cp1250_bin", "k", ["'?'", "'a'", "x'81'", "x'83'", "x'FF'"]),
        ("VARCHAR(3) COLLATE cp932_bin", "k", ["x'81E0'", "x'8290'", "x'8790'", "x'889F'"]),  # Two codes for ≒.
        ("VARCHAR(9) COLLATE utf8mb4_bin", "k", ["'\ufffd'", "'\ufffd61'", "'a'", "'''; --'", "'😀'"]),
        (
            "TEXT COLLATE utf8mb4_unicode_ci",
            "k(700), n",
            [f"CONCAT(REPEAT('x', 690), '{end}', 'tail')" for end in "cadbe"],
        ),
        ("BLOB", "k(3000), n", [f"CONCAT(REPEAT('x', 2990), '{end}')" for end in "cAdBéf"]),
        ("UUID", "k", [f"'{a}0000000-0000-1000-8000-00000000000{b}'" for a, b in ("19", "28", "37")]),
        ("INET6", "k", ["'::9'", "'::10'", "'1::'"]),
    ],
)
def test_keys_that_their_text_does_not_sort_or_tell_apart_are_each_read_once(db, session, column, key, values):
    if column in ("UUID", "INET6") and not db.server.mariadb:
        pytest.skip("only MariaDB has the type")
    rows = ", ".join(f"({n}, {value})" for n, value in enumerate(values))
    table = table_of(db, session, f"CREATE TABLE t (n INT, k {column}, PRIMARY KEY ({key})); INSERT t VALUES {rows}")

    assert scan(session, table, 1) == scan(session, table, 2) == in_mysqls_order(db, table)


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("BIGINT UNSIGNED", "n DIV 100"),
        ("VARCHAR(9) CHARSET latin1", "CONCAT('é', n DIV 100)"),
        ("VARCHAR(9) COLLATE utf8mb4_unicode_ci", "CONCAT('é', n DIV 100)"),
        ("BINARY(2)", "n DIV 100"),
        ("ENUM('j','i','h','g','f','e','d','c','b','a')", "1 + n DIV 100"),
        ("BIT(9)", "n DIV 100"),
        ("FLOAT", "n DIV 100 / 10"),
        ("DECIMAL(5,2)", "n DIV 100"),
        ("TIME(2)", "n DIV 100"),
        ("TIMESTAMP(3)", "FROM_UNIXTIME(9999 + n DIV 100)"),
    ],
)
def test_a_composite_key_is_read_as_a_range_of_its_index(db, session, column, value):
    create = f"CREATE TABLE t (k {column}, n INT, pad INT, j JSON INVISIBLE, PRIMARY KEY (k, n))"
    table = table_of(
        db, session, f"{create}; INSERT t {COUNT_TO.format(1000)} SELECT {value}, n, 0 FROM numbers; ANALYZE TABLE t"
    )
    after = read_chunk(session, table, ["n"], None, 750).next
    keys = [tuple(map(key_text, row)) for row in read_chunk(session, table, table.key, after, 3).rows]
    before = rows_read(session)

    assert read_chunk(session, table, ["pad", "n"], after, 5).rows == [(0, n) for n in range(750, 755)]
    assert scan(session, table, 9, (table.key, keys)) == [750, 751, 752]
    assert rows_read(session) - before < 40


def test_matching_compares_as_the_column_does_and_skips_what_it_cannot_hold(db, session):
    table = table_of(
        db,
        session,
        """CREATE TABLE t (n INT PRIMARY KEY, s VARCHAR(9) CHARSET latin1, m VARCHAR(9) CHARSET utf8mb3,
            d DATE, b BLOB);
        INSERT t VALUES (0, '?', '?', 0, ''), (1, 'É', 'a', '2024-01-01', 'a'), (2, NULL, NULL, NULL, NULL)""",
    )

    def found(column, *texts):
        return scan(session, table, 9, ([column], [(text,) for text in texts]))

    assert found("s", "商", "é") == found("m", "😀", "A") == found("b", "61", "zz") == [1]
    assert found("n") == found("n", "abc", "0 OR 1", "1e999") == found("d", "soon", "2024-13-01") == []
    assert found("n", *map(str, range(1, 1001))) == [1, 2]


def test_a_chunk_is_bounded_in_bytes_and_later_ones_ask_for_no_more_than_fits(db, session):
    fill = f"INSERT t {COUNT_TO.format(12)} SELECT n, REPEAT('x', IF(n = 6, 9000000, 3000000)) FROM numbers"
    table = table_of(db, session, f"SET sql_log_bin = 0; CREATE TABLE t (n INT PRIMARY KEY, body LONGTEXT); {fill}")
    reading = chunks(session, table, ["n", "body"], 1000)
    first, before = next(reading), rows_read(session)
    groups = [[n for n, _ in chunk.rows] for chunk in (first, *reading)]

    assert [n for group in groups for n in group] == list(range(12))
    assert groups[:3] == [[0, 1, 2], [3, 4, 5], [6]]
    assert rows_read(session) - before < 18


def test_rows_with_large_json_can_be_sorted(db, session):
    fill = f"INSERT t {COUNT_TO.format(6)} SELECT n, n % 3, JSON_ARRAY(REPEAT('x', 2000000)) FROM numbers"
    # The flush brings back the statistics of the empty table, with which a plan is at its worst.
    create = "CREATE TABLE t (n INT, k INT, j JSON, PRIMARY KEY (k DESC, n)) STATS_AUTO_RECALC = 0"
    table = table_of(db, session, f"{create}; {fill}; FLUSH TABLE t")

    assert scan(session, table, 100) == [0, 3, 1, 4, 2, 5]
    assert scan(session, table, 100, (["n"], [("1",), ("3",)])) == [3, 1]


def test_the_last_chunk_says_that_it_is_the_last(db, session):
    table = table_of(db, session, "CREATE TABLE t (n INT PRIMARY KEY); INSERT t VALUES (1), (2)")

    assert [read_chunk(session, table, [], None, limit).next for limit in (1, 2, 3)] == [("1",), None, None]


def test_a_server_error_leaves_the_session_usable(db, session):
    table = table_of(db, session, "CREATE TABLE t (n INT PRIMARY KEY, gone INT)")
    db.sql("ALTER TABLE t DROP gone; INSERT t VALUES (1)")

    with pytest.raises(MysqlError, match="gone"):
        read_chunk(session, table, ["gone"], None, 9)
    assert scan(session, table, 9) == [1]


def test_a_table_without_a_key_is_refused(db, session):
    with pytest.raises(Unfit, match="primary key"):
        scan(session, table_of(db, session, "CREATE TABLE t (n INT)"), 9)


def test_the_estimate_follows_the_table(db, session):
    # InnoDB's own recount may begin within the INSERT, and then store what it saw so far.
    name = table_of(db, session, "CREATE TABLE t (n INT PRIMARY KEY) STATS_AUTO_RECALC = 0").name
    assert estimate_rows(session, name) == estimate_rows(session, TableName(db.name, "absent")) == 0
    db.sql(f"INSERT t {COUNT_TO.format(900)} SELECT n FROM numbers")

    assert 400 < estimate_rows(session, name) < 2000


def test_a_lookup_by_another_unique_key_reads_only_its_rows_under_stale_statistics(db, session):
    only_on(db, *MYSQL)
    db.sql(f"""CREATE TABLE t (id INT PRIMARY KEY, a CHAR(9), b CHAR(9), v INT, UNIQUE (a, b)) STATS_AUTO_RECALC = 0;
        INSERT INTO t SELECT n, n % 1000, n, 0 FROM {numbers(50_000)}""")
    table, before = Catalog(session).table(TableName(db.name, "t")), rows_read(session)
    keys = [(str(n % 1000), str(n)) for n in range(1, 50_000, 500)]
    assert len(read_chunk(session, table, ["v"], None, 2000, (("a", "b"), keys)).rows) == 100
    assert rows_read(session) - before <= 200
