"""Cascades into Redis: a lane that is current replays them from a snapshot, and one that is behind compares."""

import contextlib
import signal
import time

from tests.agent import keys, kill, parse, rows_read
from tests.engine.oracle import (
    cache,
    cached,
    invalidation,
    mirror,
    mirrored,
    numbers,
    only_on,
    reconciled,
    scaled,
    selected,
)
from tests.faults import eventually
from tests.scenes import write_module

BOTH = "ON DELETE CASCADE ON UPDATE CASCADE"
HIDING = ("8.0", "8.4", "mariadb")
RULES = {"item": mirror("item"), "page": invalidation("item", "page:{id}")}
SNAPSHOTS = """SELECT trx_mysql_thread_id FROM information_schema.innodb_trx
    JOIN information_schema.processlist ON id = trx_mysql_thread_id WHERE db IS NULL AND command = 'Sleep'"""


def stock(db, brands=20):
    """Each brand has five items, but for brand 0."""
    db.sql(f"""
        CREATE TABLE brand (id INT PRIMARY KEY);
        CREATE TABLE item (id INT PRIMARY KEY, brand INT, FOREIGN KEY (brand) REFERENCES brand (id) {BOTH});
        INSERT INTO brand SELECT n - 1 FROM {numbers(brands + 1)};
        INSERT INTO item SELECT n, (n + 4) DIV 5 FROM {numbers(5 * brands)};
        ANALYZE TABLE brand, item""")


def pages(db):
    return {f"page:{id}" for (id,) in db.sql("SELECT id FROM item")}


def snapshots(db):
    """The connections that hold one. The server renews its list only if nobody has asked for a moment."""
    return [id for (id,) in db.sql(f"DO SLEEP(0.15); {SNAPSHOTS}")]


def await_snapshot(db):
    if db.server.version in HIDING:
        eventually(lambda: snapshots(db))


def change(db, agent, script):
    """On MariaDB a snapshot ends once it has been read, so the next change must wait for another."""
    db.sql(script)
    agent.wait()
    await_snapshot(db)


def kill_snapshots(db):
    for id in snapshots(db):
        db.sql(f"KILL {id}")


@contextlib.contextmanager
def current(agent, db):
    with agent.running():
        await_snapshot(db)
        yield


def seldom_renewed(agent):
    return scaled(agent, "binsync.engine.jobs.cascades.snapshots.RENEW_SECONDS", 9)


def repaired(agent):
    return reconciled(agent) | {event["rule"] for event in agent.events("repaired")}


def assert_right(db, redis_server):
    assert keys(redis_server) == mirrored(db, "item") | dict.fromkeys(pages(db), "cached")


def test_a_cascade_costs_its_own_rows_under_plain_joined_and_transformed_rules(db, agent, redis_server):
    stock(db, 400)
    db.sql(f"""
        CREATE TABLE shop (id INT PRIMARY KEY);
        CREATE TABLE offer (id INT PRIMARY KEY, shop INT, item INT, FOREIGN KEY (shop) REFERENCES shop (id) {BOTH},
            FOREIGN KEY (item) REFERENCES item (id) {BOTH});
        INSERT INTO shop SELECT id FROM item; INSERT INTO offer SELECT id, id, id FROM item;
        ANALYZE TABLE shop, offer""")
    write_module(agent, "shapes", "def twice(row): return {'twice': 2 * row['brand']}")
    rules = RULES | {
        "shaped": mirror("item", "shaped:{id}", transform="shapes:twice"),
        "shop": mirror("shop", include={"items": {"many": "offer", "value": "item"}}),
    }
    with current(agent.configure(rules), db):
        cache(redis_server, *pages(db))
        for script, gone, most in [
            ("DELETE FROM brand WHERE id = 0", 0, 5),
            ("DELETE FROM brand WHERE id = 7", 5, 50),
            ("UPDATE brand SET id = 7 WHERE id = 8", 5, 20),
        ]:
            before, read = cached(redis_server), rows_read(db)
            change(db, agent, script)
            assert rows_read(db) - read <= most
            assert len(before - cached(redis_server)) == gone
    expected = mirrored(db, "item") | selected(db, "SELECT id, 2 * brand AS twice FROM item", "shaped:{id}")
    offered = {id for (id,) in db.sql("SELECT shop FROM offer")}
    expected = {key: {"twice": row["twice"]} if "twice" in row else row for key, row in expected.items()}
    expected |= {f"shop:{id}": {"id": id, "items": [id] * (id in offered)} for id in range(1, 2001)}
    assert {key: value for key, value in keys(redis_server).items() if value != "cached"} == expected
    assert not repaired(agent)


def test_a_row_that_one_cascade_moved_to_another_document_leaves_that_by_the_next(db, agent, redis_server):
    """No rule needs the first of the two keys, as the parent's own change leads to the same documents."""
    stock(db, 1)
    db.sql(f"""
        CREATE TABLE shop (id INT PRIMARY KEY);
        CREATE TABLE offer (id INT PRIMARY KEY, shop INT, item INT, FOREIGN KEY (shop) REFERENCES shop (id) {BOTH},
            FOREIGN KEY (item) REFERENCES item (id) {BOTH});
        INSERT INTO shop VALUES (1); INSERT INTO offer VALUES (1, 1, 1)""")
    agent.configure({"shop": mirror("shop", include={"items": {"many": "offer", "value": "item"}})})
    with seldom_renewed(agent), current(agent, db):
        change(db, agent, "UPDATE shop SET id = 2")
        change(db, agent, "DELETE FROM item")
    assert keys(redis_server) == {"shop:2": {"id": 2, "items": []}}
    assert not repaired(agent)


def test_unusual_statements_are_replayed_or_compared_and_cost_no_other_key(db, agent, redis_server):
    stock(db)
    db.sql("""
        CREATE TABLE recall (brand INT PRIMARY KEY);
        CREATE TRIGGER recalls AFTER INSERT ON recall FOR EACH ROW BEGIN
            UPDATE item SET brand = 0 WHERE id = 1; DELETE FROM brand WHERE id = NEW.brand;
        END""")
    many = f"INSERT INTO item SELECT 1000 + n, 4 FROM {numbers(9000)}"
    moves = "; ".join(["UPDATE item SET id = id + 10000 WHERE id > 1000"] * 3)  # More than a lane reads at once.
    replayed = [
        "INSERT INTO recall VALUES (1), (2)",
        "DELETE item, brand FROM item STRAIGHT_JOIN brand ON brand.id = item.brand WHERE item.id = 11",
        f"BEGIN; {many}; {moves}; DELETE FROM brand WHERE id = 4; COMMIT",
    ]
    others = [
        "SET binlog_row_image = MINIMAL; UPDATE item SET brand = 5 WHERE id = 30; DELETE FROM brand WHERE id = 5",
        "DELETE FROM brand WHERE id = 7; ALTER TABLE item FORCE; DELETE FROM brand WHERE id = 8",
    ]
    with current(agent.configure(RULES), db):
        for script in *replayed, *others:
            assert script in others[1:] or not repaired(agent)
            cache(redis_server, *pages(db))
            before = mirrored(db, "item")
            change(db, agent, script)
            rows = mirrored(db, "item")
            kept = {f"page:{row['id']}": "cached" for key, row in rows.items() if row == before.get(key)}
            assert keys(redis_server) == rows | kept, script


def test_many_deletes_in_a_table_that_refers_to_itself_take_few_queries(db, agent, redis_server):
    db.sql(f"""
        CREATE TABLE post (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES post (id) ON DELETE CASCADE);
        INSERT INTO post SELECT n, IF(n > 1000, n - 1000, NULL) FROM {numbers(3000)} ORDER BY n""")

    def selects():
        return int(db.sql("SHOW GLOBAL STATUS LIKE 'Com_select'")[0][1])

    with current(agent.configure({"post": mirror("post")}), db):
        before = selects()
        db.sql("DELETE FROM post WHERE id < 1000")
        agent.wait()
        assert selects() - before < 200
    assert keys(redis_server) == mirrored(db, "post")
    assert not repaired(agent)


def test_a_lane_that_gets_no_connection_for_a_snapshot_says_so_and_compares(db, agent, redis_server):
    only_on(db, *HIDING)
    stock(db)
    with current(agent.configure(RULES), db):
        cache(redis_server, *pages(db))
        db.sql("SET sql_log_bin = 0; ALTER USER binsync ACCOUNT LOCK")
        try:
            eventually(lambda: kill_snapshots(db) or "no snapshot" in agent.log)
            db.sql("DELETE FROM brand WHERE id = 1")
            eventually(lambda: repaired(agent) == set(RULES))
        finally:
            db.sql("SET sql_log_bin = 0; ALTER USER binsync ACCOUNT UNLOCK")
        agent.wait()
    assert_right(db, redis_server)


def test_a_stream_gets_the_cascaded_rows_or_else_a_gap(db, agent, redis_server):
    only_on(db, *HIDING)
    stock(db)
    agent.configure({"log": {"table": "item", "fields": "*", "to": [{"sink": "cache", "stream": "log"}]}})
    with current(agent, db):
        change(db, agent, "UPDATE brand SET id = 99 WHERE id = 1")
        change(db, agent, "DELETE FROM brand WHERE id IN (0, 99)")
    db.sql("DELETE FROM brand WHERE id = 2")
    agent.once()
    *rows, last = (entry for _, entry in redis_server.client.xrange("log"))
    old, new = ([{"id": id, "brand": brand} for id in range(1, 6)] for brand in (1, 99))
    expected = [*zip(old, new, strict=True), *((row, None) for row in new)]
    assert [(parse(each[b"before"]), parse(each[b"after"])) for each in rows] == expected
    assert len({each[b"gtid"] for each in rows}) == 2
    assert last[b"op"] == b"gap"


def test_an_alter_never_waits_for_the_snapshot_and_a_lost_snapshot_costs_no_cached_key(db, agent, redis_server):
    only_on(db, *HIDING)
    stock(db)
    with seldom_renewed(agent.configure(RULES)), current(agent, db):
        cache(redis_server, *pages(db))
        for brand in 1, 2:  # The second shows that the snapshot outlives the release of its locks.
            change(db, agent, f"DELETE FROM brand WHERE id = {brand}")
            db.sql("SET lock_wait_timeout = 1; LOCK TABLES item WRITE")  # It needs what an ALTER needs.
        assert_right(db, redis_server)
        assert not repaired(agent)

        kill_snapshots(db)
        db.sql("DELETE FROM brand WHERE id = 3")
        agent.wait()
        assert_right(db, redis_server)
        assert repaired(agent) == set(RULES)
        eventually(lambda: snapshots(db))


def test_a_lane_that_waits_for_its_sink_loses_its_snapshot(db, agent, redis_server):
    only_on(db, *HIDING)
    stock(db)
    agent.configure(RULES)
    with scaled(agent, "binsync.source.server.consistent_snapshot.IDLE_SECONDS", 0.1), current(agent, db):
        cache(redis_server, *pages(db))
        redis_server.pause()
        try:
            db.sql("UPDATE item SET brand = 2 WHERE id = 1")
            eventually(lambda: not snapshots(db))
            db.sql("DELETE FROM brand WHERE id = 2")
        finally:
            redis_server.resume()
        agent.wait()
    assert_right(db, redis_server)


def test_a_cascade_just_before_an_online_schema_change_is_not_read_from_the_copy(db, agent, redis_server):
    only_on(db, *HIDING)
    stock(db)
    with seldom_renewed(agent.configure(RULES)), agent.running() as process:
        db.sql(f"""
            CREATE TABLE _item_new (id INT PRIMARY KEY, brand INT, FOREIGN KEY (brand) REFERENCES brand (id) {BOTH});
            CREATE TRIGGER pt_osc_{db.name}_item_ins AFTER INSERT ON item FOR EACH ROW
                REPLACE INTO _item_new VALUES (NEW.id, NEW.brand);
            INSERT INTO brand VALUES (98); ALTER TABLE brand COMMENT 'so that the next snapshot is taken now'""")
        agent.wait()
        eventually(lambda: snapshots(db))
        cache(redis_server, *pages(db))
        kill(process, signal.SIGSTOP)
        db.sql("""
            INSERT INTO _item_new SELECT * FROM item; DELETE FROM brand WHERE id = 1;
            RENAME TABLE item TO _item_old, _item_new TO item; DROP TABLE _item_old""")
        kill(process, signal.SIGCONT)
        agent.wait()
    assert cached(redis_server) <= pages(db)
    assert {key: value for key, value in keys(redis_server).items() if value != "cached"} == mirrored(db, "item")


def test_the_hit_rate_stays_above_99_percent_under_a_cascade_a_second(db, agent, redis_server):
    stock(db, 1000)
    names, hits, asked = sorted(pages(db)), 0, 0
    with current(agent.configure(RULES), db):
        cache(redis_server, *names)
        read = rows_read(db)
        for brand in range(1, 7):
            db.sql(f"DELETE FROM brand WHERE id = {brand}")
            until = time.monotonic() + 1
            while time.monotonic() < until:
                hits, asked = hits + redis_server.client.exists(*names), asked + len(names)
                time.sleep(0.1)  # The application's pace.
        agent.wait()
        read = rows_read(db) - read
    print(f"hit rate {hits / asked:.2%}, {read} rows read for 30 that went")
    assert hits / asked > 0.99
    assert read < 100
    assert_right(db, redis_server)
