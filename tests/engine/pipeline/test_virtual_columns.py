"""The log has a virtual column's value in the writer's time zone, and a SELECT gives it in UTC."""

import pytest

from tests.agent import keys
from tests.engine.oracle import cache, cached, catch_up, invalidation, mirror, reconciled

TOKYO = "SET time_zone = '+09:00'"
NEW_YEAR = "'2025-01-01 03:00:00'"  # In Tokyo. In UTC it is still 2024.
VISITS = """
    CREATE TABLE visit (
        id INT PRIMARY KEY, ts TIMESTAMP(3) NULL, note VARCHAR(9) DEFAULT '', day DATE AS (DATE(ts)) VIRTUAL,
        year SMALLINT AS (YEAR(day)) VIRTUAL)"""


def add(db, *ids, table="visit"):
    db.sql(f"{TOKYO}; INSERT INTO {table} (id, ts) VALUES {', '.join(f'({id}, {NEW_YEAR})' for id in ids)}")


def test_a_deleted_rows_key_goes_whatever_the_writers_zone(db, agent, redis_server):
    db.sql(VISITS)
    add(db, 1, 2)
    fields = ["id", "day", "year + 1 AS next"]
    rule = mirror("visit", "visit:{day}:{id}", fields=fields, where="year = 2024")
    agent.configure({"visit": rule, "days": invalidation("visit", "day:{day}")}).once()
    cache(redis_server, "day:2024-12-31", "day:2025-01-01")
    db.sql(f"{TOKYO}; DELETE FROM visit WHERE id = 1; UPDATE visit SET id = 4 WHERE id = 2")
    add(db, 3)
    assert catch_up(db, agent) == 0
    expected = {f"visit:2024-12-31:{id}": {"id": id, "day": "2024-12-31", "next": 2025} for id in (3, 4)}
    assert keys(redis_server) == expected | {"day:2025-01-01": "cached"}


@pytest.mark.parametrize("image", ["MINIMAL", "NOBLOB"])
def test_a_row_that_is_logged_in_part_has_them_in_utc_too(db, agent, redis_server, image):
    db.sql(f"{VISITS}; ALTER TABLE visit ADD body TEXT")
    add(db, 1, 2)
    agent.configure({"visit": mirror("visit", "visit:{day}:{id}", fields=["id", "year"])}).once()
    db.sql(f"{TOKYO}, binlog_row_image = {image}; DELETE FROM visit WHERE id = 1; UPDATE visit SET id = 3")
    agent.once()
    assert keys(redis_server) == {"visit:2024-12-31:3": {"id": 3, "year": 2024}}
    assert bool(reconciled(agent)) == (image == "MINIMAL")


def test_each_type_of_column_has_the_same_value_from_the_log_and_from_a_copy(db, agent, redis_server):
    columns = [
        "DATE AS (ts)",
        "DATETIME(6) AS (ts)",
        "DATETIME AS (DATE(ts))",
        "TIMESTAMP(3) AS (COALESCE(ts, ts))",
        "TIMESTAMP AS (wall)",
        "YEAR AS (YEAR(ts))",
        "TINYINT AS (DAY(ts))",
        "TINYINT AS (HOUR(ts))",
        "BOOL AS (YEAR(ts) = 2024)",
        "DECIMAL(7, 1) AS (YEAR(ts) / 3)",
        "CHAR(30) AS (RTRIM(CONCAT('it''s (', DATE(ts), ' ')))",
        "VARCHAR(30) AS (ts)",
    ]
    listed = ", ".join(f"`c {n}` {column} VIRTUAL" for n, column in enumerate(columns))
    db.sql(f"CREATE TABLE t (id INT PRIMARY KEY, ts TIMESTAMP(3) NULL, wall DATETIME DEFAULT {NEW_YEAR}, {listed})")
    add(db, 1, table="t")
    db.sql("INSERT INTO t (id, ts, wall) VALUES (2, NULL, NULL)")
    agent.configure({"t": mirror("t")}).once()
    copied = keys(redis_server)
    db.sql(f"{TOKYO}; UPDATE t SET id = id + 2")
    assert catch_up(db, agent) == 0
    assert keys(redis_server) == {f"t:{id + 2}": copied[f"t:{id}"] | {"id": id + 2} for id in (1, 2)}


def test_an_include_may_be_joined_by_one(db, agent, redis_server):
    db.sql(f"{VISITS}; CREATE TABLE calendar (id DATE PRIMARY KEY); INSERT INTO calendar VALUES ('2024-12-31')")
    include = {"years": {"many": "visit", "join": {"id": "day"}, "value": "year"}}
    agent.configure({"calendar": mirror("calendar", include=include)}).once()
    add(db, 1)
    agent.once()
    assert keys(redis_server) == {"calendar:2024-12-31": {"id": "2024-12-31", "years": [2024]}}


def test_the_writers_value_is_not_read_from_an_index(db, agent, redis_server):
    db.sql(f"""
        CREATE TABLE shop (id INT PRIMARY KEY); INSERT INTO shop VALUES (1);
        {VISITS}; ALTER TABLE visit ADD shop INT DEFAULT 1; ALTER TABLE visit ADD KEY (shop, day)""")
    add(db, *range(1, 100))
    include = {"days": {"many": "visit", "join": {"id": "shop"}, "value": "day", "order_by": "day", "limit": 2}}
    agent.configure({"shop": mirror("shop", include=include)}).once()
    assert keys(redis_server) == {"shop:1": {"id": 1, "days": ["2024-12-31"] * 2}}


def test_one_that_cant_be_computed_is_refused_only_where_it_is_used(db, agent, redis_server):
    db.sql("""
        CREATE TABLE visit (
            id INT PRIMARY KEY, ts TIMESTAMP NULL, wall DATETIME, week INT AS (WEEK(ts, 3)) VIRTUAL,
            `from` INT AS (WEEK(wall, 3)) VIRTUAL, live INT AS (IF(ts IS NULL, CRC32(id), NULL)) VIRTUAL)""")
    agent.configure({"visit": mirror("visit")})
    (problem,) = agent.json("check", status=None)["problems"]
    assert all(words in problem["cause"] for words in ("`week`", "time zone", "STORED"))
    agent.configure({"visit": mirror("visit", fields=["id", "from", "live"]), "all": invalidation("visit", "v:{id}")})
    agent.once()
    cache(redis_server, "v:1")
    add(db, 1)
    assert catch_up(db, agent) == 0
    assert not cached(redis_server)
    assert keys(redis_server) == {"visit:1": {"id": 1, "from": None, "live": None}}
