"""DDL changes rows without row events."""

import shutil
import subprocess
import threading

import pymysql
import pytest

from binsync.errors import BinsyncError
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
from tests.faults import eventually, in_background

RANGES = "PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (3), PARTITION high VALUES LESS THAN (99))"
# Each runs on a table of its own, which stands where the @ is.
CHANGES = {
    "added": "ALTER TABLE @ ADD floor INT DEFAULT 2 FIRST",
    "dropped": "ALTER TABLE @ DROP size",
    "renamed": "ALTER TABLE @ CHANGE size area INT",
    "traded": "ALTER TABLE @ RENAME COLUMN size TO name, RENAME COLUMN name TO size",
    "narrowed": "SET sql_mode = ''; ALTER TABLE @ MODIFY name VARCHAR(2)",
    "refilled": "ALTER TABLE @ DROP size; ALTER TABLE @ ADD size INT DEFAULT 8",
    "converted": "SET sql_mode = ''; ALTER TABLE @ CONVERT TO CHARACTER SET ascii",
    "rekeyed": "ALTER TABLE @ MODIFY id VARCHAR(5); UPDATE @ SET id = 'x' WHERE id = '1'",
    "truncated": "TRUNCATE @",
    "swapped": "CREATE TABLE @_2 LIKE @; INSERT INTO @_2 (id) VALUES (7); RENAME TABLE @ TO @_old, @_2 TO @",
    "away": "RENAME TABLE @ TO @_away; DELETE FROM @_away WHERE id = 1; ALTER TABLE @_away RENAME @",
    "recreated": "DROP TABLE @; CREATE TABLE @ (id INT PRIMARY KEY, size INT) SELECT 8 AS id, 9 AS size",
    "cut": f"ALTER TABLE @ {RANGES}; ALTER TABLE @ DROP PARTITION low",
    "emptied": f"ALTER TABLE @ {RANGES}; ALTER TABLE @ TRUNCATE PARTITION low",
    "exchanged": f"CREATE TABLE @2 LIKE @; ALTER TABLE @ {RANGES}; ALTER TABLE @ EXCHANGE PARTITION low WITH TABLE @2",
    "quoted": "SET sql_mode = 'ANSI_QUOTES'; TRUNCATE \"@\"",
    "binär": "SET NAMES binary; TRUNCATE `@`",
}


def create(db, *names):
    for name in names:
        db.sql(f"""
            CREATE TABLE {name} (id INT PRIMARY KEY, name VARCHAR(9), size INT);
            INSERT INTO {name} VALUES (1, 'café', 10), (2, 'hall', 20), (3, 'attic', 30)""")


@live_and_stopped
def test_each_kind_of_ddl_ends_in_the_right_rows_and_touches_no_other_rule(db, agent, redis_server, live):
    create(db, "calm", *CHANGES)
    agent.configure({f"rule{n}": mirror(name) for n, name in enumerate(["calm", *CHANGES])})
    with following(agent, live) as settle:
        for name, change in CHANGES.items():
            script = f"UPDATE @ SET size = 21 WHERE id = 2; {change}; INSERT INTO `@` (id) VALUES (50)"
            db.sql(script.replace("@", name))
        settle()
    assert keys(redis_server) == mirrored(db, "calm", *CHANGES)
    assert "rule0" not in reconciled(agent)


def test_ddl_is_read_in_the_clients_character_set(db, agent, redis_server):
    create(db, "é", "ü")
    agent.configure({"truncated": mirror("é"), "dropped": mirror("ü")}).once()
    with db.connect(charset="latin1") as connection, connection.cursor() as cursor:
        for statement in "TRUNCATE é", "DROP TABLE ü", "CREATE TABLE ü LIKE é":
            cursor.execute(statement)
    agent.once()
    assert keys(redis_server) == {}


def test_ddl_that_changes_rows_sweeps_the_keys_that_a_rule_invalidates(db, agent, redis_server):
    create(db, "room", "hall")
    agent.configure({name: invalidation(name, f"{name}:{{id}}", start="now") for name in ("room", "hall")}).once()
    cache(redis_server, "room:1", "room:count", "hall:1")
    db.sql("TRUNCATE room")
    agent.once()
    assert cached(redis_server) == {"room:count", "hall:1"}


def test_harmless_ddl_reads_no_row_and_deletes_no_key(db, agent, redis_server):
    create(db, "room", "other")
    watching = invalidation("room", "page:{id}", when_changed=["name"])
    agent.configure({"room": mirror("room", fields=["id", "name"]), "page": watching}).once()
    cache(redis_server, "page:1", "page:2")
    db.sql(f"""
        ALTER TABLE room ADD INDEX by_name (name), COMMENT 'DROP name'; ALTER TABLE room ADD floor INT AFTER id;
        ALTER TABLE room MODIFY size BIGINT, ALTER name SET DEFAULT 'x'; DROP INDEX by_name ON room;
        UPDATE room SET name = 'loft' WHERE id = 2; ALTER TABLE room DROP floor; ALTER TABLE room {RANGES};
        ALTER TABLE room ADD PARTITION (PARTITION top VALUES LESS THAN (999)); OPTIMIZE TABLE room;
        CREATE TABLE copy LIKE room; RENAME TABLE other TO another; TRUNCATE another""")
    assert catch_up(db, agent) == 0
    assert keys(redis_server) == selected(db, "SELECT id, name FROM room", "room:{id}") | {"page:1": "cached"}


@live_and_stopped
def test_a_pattern_gains_and_loses_tables(db, agent, redis_server, live):
    create(db, "log_a", "log_b", "log_c", "staged")
    agent.configure({"logs": mirror("log_*", "{_table}:{id}")})
    with following(agent, live) as settle:
        create(db, "log_d")
        settle()
        assert keys(redis_server) == mirrored(db, "log_a", "log_b", "log_c", "log_d")
        assert not reconciled(agent)
        db.sql("DELETE FROM log_a LIMIT 1; DROP TABLE log_a; RENAME TABLE log_b TO retired, staged TO log_e")
        settle()
    assert keys(redis_server) == mirrored(db, "log_c", "log_d", "log_e")


@pytest.mark.parametrize(
    ("loss", "cause", "repair"),
    [
        ("ALTER TABLE room DROP name", "no column `name`", "ALTER TABLE room ADD name CHAR(3) DEFAULT 'new'"),
        ("DROP TABLE room", "no table", "CREATE TABLE room (id INT PRIMARY KEY, name CHAR(3))"),
    ],
    ids=["column", "table"],
)
def test_a_rule_that_lacks_something_pauses_alone_with_its_data_and_recovers(
    db, agent, redis_server, loss, cause, repair
):
    create(db, "room", "hall")
    agent.configure({"room": mirror("room", fields=["id", "name"]), "hall": mirror("hall")})
    kept = selected(db, "SELECT id, name FROM room", "room:{id}")
    with agent.running():
        db.sql(f"{loss}; DELETE FROM hall WHERE id = 1")
        with pytest.raises(BinsyncError, match=f"rule `room` is paused: .*{cause}"):
            agent.wait()
    db.sql("DELETE FROM hall WHERE id = 2")
    assert cause in agent.once(status=1).stderr
    assert keys(redis_server) == kept | mirrored(db, "hall")
    db.sql(repair)
    agent.once()
    assert keys(redis_server) == selected(db, "SELECT id, name FROM room", "room:{id}") | mirrored(db, "hall")


def test_a_dropped_database_that_comes_back_is_copied_again(db, agent, redis_server):
    create(db, "room")
    with agent.configure({"room": mirror("room")}).running():
        db.sql(f"DROP DATABASE {db.name}; CREATE DATABASE {db.name}")
        with pytest.raises(BinsyncError, match="paused"):
            agent.wait()
        db.sql("CREATE TABLE room (id INT PRIMARY KEY); INSERT INTO room VALUES (9)")
        agent.wait()
    assert keys(redis_server) == {"room:9": {"id": 9}}


def test_a_key_that_changes_during_a_copy_starts_it_again(db, agent, redis_server):
    db.sql(f"CREATE TABLE big (id INT PRIMARY KEY, n INT NOT NULL); INSERT INTO big SELECT n, 1 FROM {numbers(10_000)}")
    rules = {"big": mirror("big", "big:{n}:{id}")}
    process = agent.configure(rules, source={"url": db.url, "backfill_rows_per_second": 100}).start()
    eventually(lambda: redis_server.client.exists("big:1:30"))
    process.terminate()
    process.wait()
    assert not redis_server.client.exists("big:1:10000")
    db.sql("ALTER TABLE big DROP PRIMARY KEY, ADD PRIMARY KEY (n, id)")
    agent.configure(rules).once()
    assert redis_server.client.exists(*(f"big:1:{id}" for id in range(1, 10_001))) == 10_000


def test_only_a_type_that_the_index_cant_take_builds_a_new_one(db, agent, opensearch):
    create(db, "room")
    with agent.configure({"room": index("room")}).running():
        (first,) = opensearch.client.indices.get_alias(name="room")
        db.sql("ALTER TABLE room ADD floor INT DEFAULT 1, MODIFY size BIGINT")
        agent.wait()
        assert list(opensearch.client.indices.get_alias(name="room")) == [first]
        assert opensearch.client.count(index="room", q="floor:1")["count"] == 3
        db.sql("ALTER TABLE room MODIFY size VARCHAR(9); UPDATE room SET size = 'huge' WHERE id = 1")
        agent.wait()
    (second,) = opensearch.client.indices.get(index="room*")
    assert second != first
    assert documents(opensearch, "room") == selected(db, "SELECT * FROM room")


@pytest.mark.skipif(not shutil.which("pt-online-schema-change"), reason="percona-toolkit is not installed")
def test_pt_online_schema_change_under_writes_loses_nothing(db, agent, redis_server):
    create(db, "room")
    db.sql(f"INSERT INTO room SELECT 3 + n, 'x', n FROM {numbers(2000)}")
    done, writes = threading.Event(), []

    def write():
        while not done.wait(0.005):
            n = len(writes)
            statements = f"DELETE FROM room WHERE id = {n}", f"UPDATE room SET size = -1 WHERE id = {2000 - n}"
            try:
                db.sql("; ".join([*statements, f"INSERT INTO room (id) VALUES ({5000 + n})"]))
            except pymysql.OperationalError:  # The copy may win a deadlock.
                continue
            writes.append(n)

    options = ["--execute", "--no-version-check", "--recursion-method=none", "--chunk-size=200", "--sleep=0.02"]
    target = f"h={db.address.host},P={db.server.port},u=root,D={db.name},t=room"
    with agent.configure({"room": mirror("room")}).running():
        writer = in_background(write)
        eventually(lambda: len(writes) > 5)
        command = ["pt-online-schema-change", "--alter", "ADD floor INT DEFAULT 4", *options, target]
        tool = subprocess.run(command, capture_output=True, text=True)
        was_writing = writer.is_alive()
        done.set()
        writer.join()
        assert tool.returncode == 0, tool.stdout + tool.stderr
        agent.wait()
    assert was_writing
    assert keys(redis_server) == mirrored(db, "room")
    assert keys(redis_server)["room:5000"]["floor"] == 4
