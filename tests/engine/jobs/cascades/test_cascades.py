"""Foreign keys change rows without row events, before MySQL 9.6."""

import contextlib
import random

import pymysql
import pytest

from binsync.sandbox import MysqlServer
from tests.agent import documents, keys
from tests.engine.oracle import (
    cache,
    cached,
    catch_up,
    following,
    index,
    invalidation,
    live_and_stopped,
    mirror,
    mirrored,
    numbers,
    reconciled,
    selected,
)

BOTH = "ON DELETE CASCADE ON UPDATE CASCADE"


def table(name, parent=None, rows="", action=BOTH):
    refers = f", FOREIGN KEY (up) REFERENCES {parent} (id) {action}" if parent else ""
    return f"CREATE TABLE {name} (id INT PRIMARY KEY, up INT{refers}); INSERT INTO {name} {rows};"


def tree(count):
    """Each row of a level has ten below it."""
    names = [None, "land", "town", "street", "house"]
    rows = (f"SELECT n, (n + 9) DIV 10 FROM {numbers(count // 10 ** (3 - depth))}" for depth in range(4))
    return " ".join(map(table, names[1:], names, rows))


def assert_indexed(db, opensearch, name, query=None, address="{id}"):
    assert documents(opensearch, name) == selected(db, query or f"SELECT * FROM {name}", address)


def test_a_deep_cascade_reads_only_the_rows_that_it_may_have_changed(db, agent, opensearch):
    db.sql(f"{tree(4000)} INSERT INTO land VALUES (9, 0); UPDATE town SET up = 9 WHERE id = 30")
    db.sql("ANALYZE TABLE land, town, street, house")
    agent.configure({"house": index("house")}).once()
    db.sql("DELETE FROM land WHERE id = 9; DELETE FROM town WHERE id = 1; UPDATE street SET id = 0 WHERE id = 11")
    assert catch_up(db, agent) < 1500  # MySQL may choose to scan the 400 streets, but not the 4,000 houses.
    assert_indexed(db, opensearch, "house")
    assert not reconciled(agent)


def test_a_lane_that_was_stopped_repairs_the_redis_rules_below_a_cascade_and_no_other(db, agent, redis_server):
    db.sql(tree(2000))
    agent.configure(
        {"house": mirror("house"), "map": invalidation("street", "map:{id}"), "land": mirror("land")}
    ).once()
    cache(redis_server, "map:1", "map:11", "map:all")
    db.sql("DELETE FROM town WHERE id = 1")
    agent.once()
    assert cached(redis_server) == {"map:11", "map:all"}
    assert keys(redis_server) == mirrored(db, "house", "land") | {"map:11": "cached", "map:all": "cached"}
    assert {event["cause"] for event in agent.events("reconciling")} == {"first start"}
    assert reconciled(agent) == {"house", "map"}


def test_a_document_that_doesnt_show_its_foreign_key_is_still_found_after_that_changed(db, agent, opensearch):
    db.sql(tree(1000))
    with agent.configure({"street": index("street", fields=["id"])}).running():
        for change in "UPDATE land SET id = 7", "UPDATE town SET id = 77 WHERE id = 1", "DELETE FROM land":
            db.sql(change)
            agent.wait()
    assert documents(opensearch, "street") == {}


def test_a_table_may_refer_to_itself(db, agent, opensearch):
    db.sql(table("post", "post", f"SELECT n, NULLIF(n DIV 2, 0) FROM {numbers(255)} ORDER BY n", "ON DELETE CASCADE"))
    agent.configure({"post": index("post")}).once()
    db.sql("DELETE FROM post WHERE id = 2")
    agent.once()
    assert_indexed(db, opensearch, "post")
    assert not reconciled(agent)


def test_children_are_found_by_the_collation_of_a_composite_key(db, agent, opensearch):
    db.sql(f"""
        CREATE TABLE shelf (hall VARCHAR(9), n INT, PRIMARY KEY (hall, n)) COLLATE utf8mb4_unicode_ci;
        CREATE TABLE box (id INT PRIMARY KEY, hall VARCHAR(9), n INT,
            FOREIGN KEY (hall, n) REFERENCES shelf (hall, n) {BOTH}) COLLATE utf8mb4_unicode_ci;
        INSERT INTO shelf VALUES ('Süd', 1), ('Süd', 2), ('ost', 1);
        INSERT INTO box VALUES (1, 'SUD ', 1), (2, 'süd', 2), (3, 'Ost', 1), (4, 'süd', NULL)""")
    agent.configure({"box": index("box")}).once()
    db.sql("DELETE FROM shelf WHERE hall = 'sud' AND n = 1; UPDATE shelf SET hall = 'OST' WHERE hall = 'ost'")
    agent.once()
    assert_indexed(db, opensearch, "box")
    assert not reconciled(agent)


def test_a_cascade_into_primary_keys_moves_the_documents(db, agent, opensearch):
    db.sql(f"""
        {table("ship", rows="VALUES (1, 0), (2, 0)")}
        CREATE TABLE deck (ship INT, n INT, PRIMARY KEY (ship, n), FOREIGN KEY (ship) REFERENCES ship (id) {BOTH});
        CREATE TABLE cabin (ship INT, deck INT, n INT, PRIMARY KEY (ship, deck, n),
            FOREIGN KEY (ship, deck) REFERENCES deck (ship, n) {BOTH});
        INSERT INTO deck VALUES (1, 1), (2, 1); INSERT INTO cabin VALUES (1, 1, 1), (1, 1, 2), (2, 1, 3)""")
    with agent.configure({"cabin": index("cabin")}).running():
        for change in "id = 3 WHERE id = 1", "id = id + 1 ORDER BY id DESC":
            assert not reconciled(agent)
            db.sql(f"UPDATE ship SET {change}")
            agent.wait()
            assert_indexed(db, opensearch, "cabin", address="{ship}:{deck}:{n}")


def test_set_null_moves_rows_into_and_out_of_a_filter_and_to_another_routing(db, agent, opensearch):
    db.sql(
        table("owner", rows="VALUES (1, 0), (2, 0)")
        + table("pet", "owner", "VALUES (1, 1), (2, 2)", "ON DELETE SET NULL")
    )
    rules = {
        "stray": index("pet", {"index": "stray"}, where="up IS NULL"),
        "kept": index("pet", {"index": "kept"}, where="up > 0"),
        "pet": index("pet", {"routing": "{up}"}),
    }
    agent.configure(rules).once()
    db.sql("DELETE FROM owner WHERE id = 1")
    agent.once()
    assert (list(documents(opensearch, "stray")), list(documents(opensearch, "kept"))) == (["1"], ["2"])
    assert_indexed(db, opensearch, "pet")
    assert not reconciled(agent)


@live_and_stopped
def test_rows_that_come_back_after_a_cascade_dont_hide_their_former_children(db, agent, opensearch, live):
    db.sql(tree(2000))
    with following(agent.configure({"house": index("house")}), live) as settle:
        db.sql("""
            BEGIN; REPLACE INTO land VALUES (1, 9); INSERT INTO town VALUES (1, 1); INSERT INTO street VALUES (1, 1);
            INSERT INTO house VALUES (1, 1); UPDATE town SET id = 2 WHERE id = 1; COMMIT""")
        settle()
    assert_indexed(db, opensearch, "house")


def test_a_row_that_comes_back_with_another_referenced_value_doesnt_hide_its_former_children(db, agent, opensearch):
    db.sql(f"""
        {table("firm", rows="VALUES (1, 0), (2, 0)")}
        CREATE TABLE team (id INT PRIMARY KEY, code INT UNIQUE, up INT, FOREIGN KEY (up) REFERENCES firm (id) {BOTH});
        CREATE TABLE task (id INT PRIMARY KEY, code INT, FOREIGN KEY (code) REFERENCES team (code) {BOTH});
        INSERT INTO team VALUES (1, 10, 1); INSERT INTO task VALUES (1, 10)""")
    agent.configure({"task": index("task")}).once()
    db.sql("BEGIN; DELETE FROM firm WHERE id = 1; INSERT INTO team VALUES (1, 20, 2); COMMIT")
    agent.once()
    assert documents(opensearch, "task") == {}


@pytest.mark.parametrize(
    "script",
    [
        f"""ALTER TABLE loose ADD CONSTRAINT brief FOREIGN KEY (up) REFERENCES top (id) {BOTH};
            DELETE FROM top; ALTER TABLE loose DROP FOREIGN KEY brief""",
        "RENAME TABLE top TO away; DELETE FROM away; RENAME TABLE away TO top",
    ],
    ids=["key", "name"],
)
def test_a_cascade_through_something_that_is_gone_again_is_not_missed(db, agent, redis_server, script):
    row = "VALUES (1, 1)"
    db.sql(table("top", rows=row) + table("tied", "top", row) + table("loose", rows=row))
    agent.configure({"tied": mirror("tied"), "loose": mirror("loose")}).once()
    db.sql(script)
    agent.once()
    assert keys(redis_server) == mirrored(db, "tied", "loose")


RANDOM_SCHEMA = f"""
    CREATE TABLE a (id INT PRIMARY KEY, up INT);
    CREATE TABLE b (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES a (id) {BOTH});
    CREATE TABLE c (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES b (id) {BOTH});
    CREATE TABLE d (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES c (id) {BOTH});
    CREATE TABLE e (id INT PRIMARY KEY, up INT,
        FOREIGN KEY (up) REFERENCES b (id) ON DELETE SET NULL ON UPDATE CASCADE);
    CREATE TABLE f (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES f (id) ON DELETE CASCADE);
    CREATE TABLE g (id INT, up INT, PRIMARY KEY (up, id), FOREIGN KEY (up) REFERENCES a (id) {BOTH})"""


def random_write(chance):
    name, id, other = chance.choice("abbccdddeeffgg"), chance.randint(1, 8), chance.randint(1, 8)
    forms = {
        f"INSERT IGNORE INTO {name} VALUES ({id}, {other}), ({other}, {id}), ({id + 1}, {id})": 12,
        f"REPLACE INTO {name} VALUES ({id}, {other})": 1,
        f"DELETE FROM {name} WHERE id = {id}": 2,
        f"UPDATE {name} SET id = {other} WHERE id = {id}": 2,
        f"UPDATE {name} SET up = {other} WHERE id = {id}": 2,
    }
    return chance.choices(list(forms), list(forms.values()))[0]


@pytest.mark.parametrize("seed", [1])
def test_random_writes_over_cascading_tables_end_as_mysql_has_them(db, agent, opensearch, seed):
    db.sql(RANDOM_SCHEMA)
    chance = random.Random(seed)
    rules = {"d": index("d", fields=["id"]), "e": index("e", where="up IS NULL"), "f": index("f"), "g": index("g")}
    with agent.configure(rules).running(), db.connect() as connection, connection.cursor() as cursor:
        for _ in range(6):
            for _ in range(120):
                with contextlib.suppress(pymysql.IntegrityError, pymysql.OperationalError):
                    cursor.execute(random_write(chance))
                cursor.execute(f"DO SLEEP({chance.choice([0, 0, 0.02])})")  # So that jobs and writes interleave.
            agent.wait()
            assert_indexed(db, opensearch, "d", "SELECT id FROM d")
            assert_indexed(db, opensearch, "e", "SELECT * FROM e WHERE up IS NULL")
            assert_indexed(db, opensearch, "f")
            assert_indexed(db, opensearch, "g", address="{up}:{id}")


def test_a_new_replica_of_an_old_primary_logs_no_cascades_and_they_are_followed(agent, db, redis_server):
    if db.server.version != "8.4":
        pytest.skip("it brings its own replica, of MySQL 9.6")
    with MysqlServer("8.4") as primary, MysqlServer("9.6") as replica:
        replica.replicate_from(primary)
        primary.sql(
            "CREATE DATABASE d; CREATE TABLE d.p (id INT PRIMARY KEY); INSERT INTO d.p VALUES (1), (2);"
            "CREATE TABLE d.c (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES d.p (id) ON DELETE CASCADE);"
            "INSERT INTO d.c VALUES (1, 1), (2, 2)"
        )
        replica.catch_up(primary)
        rule = {"table": "c", "fields": "id", "to": [{"sink": "cache", "string": "c:{id}"}]}
        with agent.configure({"c": rule}, source={"url": replica.url("d")}).running():
            primary.sql("DELETE FROM d.p WHERE id = 1")
            replica.catch_up(primary)
            agent.wait()
            assert redis_server.client.keys("c:*") == [b"c:2"]
            replica.promote()
            replica.sql("DELETE FROM d.p")
            agent.wait()
    assert redis_server.client.keys("c:*") == []
    assert not reconciled(agent)
    assert not agent.events("repaired"), "the old primary's cascade was replayed, and the new one's logged"
