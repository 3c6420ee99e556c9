"""Expressions that users write, and corners that chance seldom finds, beside the server's own answers."""

from dataclasses import replace

import pytest

from binsync.errors import Unfit
from tests.mapping.test_expressions_random import Generator, Referee, portable

CONDITIONS = [
    "dt IS NULL AND state <> 'live'", "tiny", "s", "state", "bits", "d", "not(price > 0.3)", "bits = b'1'", "bits & 2",
    "NOT i = 1", "!i = 1", "! i + 1", "NOT i BETWEEN 1 AND 2", "i = 1 IS NULL", "NOT i IS NULL", "i || tiny && u",
    "i XOR tiny AND u OR big", "i | 1 & 2 = 1", "i --1 = 2", "i = 1 # why\r\n  or\ti /* or not */ = 2 -- end\n",
    's = "live"', "s = 'li' \"ve\"", "s = 'a\\t'", "s = _utf8mb4'LIVE'", "t.s LIKE BINARY 'a%'", "s LIKE 'a\\\\'",
    "s = 'live' COLLATE utf8mb4_bin", "latin = 'É'", "latin = s", "exact = s", "narrow = exact", "raw = 'a'",
    "state = 2", "state = '2'", "state > 'b'", "state IN ('LIVE', '')", "tags = 'b,a'", "FIND_IN_SET('A', tags)",
    "i = '1'", "big IN ('1', '5')", "price = '0.3'", "s = 0", "f = 0.1", "f > 0.1",
    "d = '2024-3-1'", "d < '2024-03-01 00:00:01'", "dt BETWEEN '2024-03-01' AND '2024-03-01T09:00:00.1'", "d = 0",
    "COALESCE(ts, dt) < '2025-01-01'", "IF(tiny, ts, d) < born", "i <=> NULL", "uid = x'61'", "s NOT LIKE '%a_'",
    "ts >= dt", "YEAR(d) = 2024", "yr > 2000", "tm < '09:30'", "DATE(dt) = '2024-03-01'", "i NOT IN (1, NULL)",
    "born IS NULL", "born IS NOT NULL", "NOT born IS NOT NULL", "born IS NULL AND tiny < 9", "born IS NULL OR tiny = 1",
    "j->>'$.b' = 'live'", "j->>'$.b' = 'LIVE'", "j->>'$.a' > 1", "j->'$.b' IS NULL", "j->>'$.b' IN ('true', 'null')",
]  # fmt: skip
FIELDS = [
    "REPLACE(s, 'a', 'b')", "CONCAT(s, ' ', s2)", "COALESCE(dt, d)", "CAST(i AS CHAR(2) CHARACTER SET utf8mb4)",
    "price * 3", "i / 100", "1 / 3 * 3", "ROUND(price / tiny * 100, 1)", "IF(i > 0, price / i, 0)",
    "-i * .5", "1.", "i MOD 3", "MOD(i, 3)", "i DIV 2 * 3", "COALESCE(price, 0)", "COALESCE(ubig, 0)",
    "COALESCE(state, 'none')", "CONCAT(f, ',', dbl)", "CONCAT('#', id)", "LOWER(HEX(uid))", "MD5(latin)", "HEX(i)",
    "BIN_TO_UUID(uid, 1)", "CONVERT(i, CHAR)", "cast(s as unsigned integer)",
    "CAST(j->>'$.a' AS DECIMAL(6,2))", "j->'$.cc'", "j->>'$.\"shoe size\"'", "'\\0\\b\\Z\\%\\_\\q\\\\''\\\"'", "NULL",
    "JSON_OBJECT('lat', dbl, 'on', i > 0, 'at', dt, 'price', price, 'tags', tags)", "JSON_ARRAY()",
    "HOUR(dt)", "HOUR(ts)", "DAYOFMONTH(ts)",
    "case when i > 1 then 'many' when i = 1 then 'one' else null end",
]  # fmt: skip
MYSQL_CONDITIONS = ["j->'$.b' = TRUE", "j->'$.b' = 'live'", "j->'$.a' >= 1", "j = CAST('null' AS JSON)", "j->'$.a' = i"]


@pytest.fixture
def referee(mysql, db):
    db.sql(Generator(0, mysql).table(rows=60))
    with Referee(db) as referee:
        yield referee


def test_conditions_choose_the_rows_that_the_server_chooses(mysql, referee):
    conditions = [portable(sql, mysql) for sql in CONDITIONS] + MYSQL_CONDITIONS * (not mysql.mariadb)
    assert list(filter(None, map(referee.condition_difference, conditions))) == []


def test_fields_have_the_servers_values_and_types(mysql, referee):
    assert list(filter(None, (referee.field_difference(portable(sql, mysql)) for sql in FIELDS))) == []


def test_a_float_with_fixed_places_is_compared_in_those_places(db):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, f FLOAT(8,2)); INSERT INTO t VALUES (1, 0.1), (2, 0.11), (3, NULL)")
    with Referee(db) as referee:
        key, fixed = referee.table.columns
        referee.table = replace(referee.table, columns=(key, replace(fixed, scale=2)))
        conditions = ["f = 0.1", "f > 0.1", "f <= 0.104", "CAST(f AS DECIMAL(8,2)) * 3 = 0.3"]
        assert list(filter(None, map(referee.condition_difference, conditions))) == []
        with pytest.raises(Unfit, match="CAST it to DECIMAL"):
            referee.field_difference("f * 3")
