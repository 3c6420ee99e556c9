"""While a table is locked, only the work that reads it waits. That work is saved, and done afterwards."""

import contextlib

import pytest

from binsync.errors import BinsyncError
from tests.agent import documents, keys, kill
from tests.engine.oracle import cache, index, invalidation, mirror, numbers, reconciled
from tests.faults import eventually, in_background

TABLES = """
    CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 0);
    CREATE TABLE u (id INT PRIMARY KEY, n INT, m INT); INSERT INTO u VALUES (1, 1, 0), (2, 1, 0)"""
SOON = 20


@contextlib.contextmanager
def write_lock(db, table="u"):
    with db.connect() as connection, connection.cursor() as cursor:
        cursor.execute(f"LOCK TABLES {table} WRITE")
        yield cursor.execute


@contextlib.contextmanager
def pending_alter(db, table="u"):
    with db.connect() as connection:
        connection.query("BEGIN")
        connection.query(f"DO (SELECT COUNT(*) FROM {table})")
        altering = in_background(db.sql, f"ALTER TABLE {table} COMMENT 'altered'")
        eventually(lambda: any("metadata lock" in str(row) for row in db.sql("SHOW PROCESSLIST")))
        yield
    altering.join()


def assert_only_u_waits(db, agent, redis_server):
    """Of `t`, both a change and a job go through."""

    def names_the_table():
        with pytest.raises(BinsyncError) as failure:
            agent.wait(timeout=0)
        return f"{db.name}.u, which LOCK" in str(failure.value)

    eventually(names_the_table, SOON)
    db.sql("UPDATE t SET n = 1")
    eventually(lambda: keys(redis_server).get("t:1") == {"id": 1, "n": 1}, SOON)
    db.sql("TRUNCATE t; INSERT INTO t VALUES (5, 5); SET binlog_row_image = MINIMAL; UPDATE t SET id = 6")
    eventually(lambda: [key for key in keys(redis_server) if key.startswith("t:")] == ["t:6"], SOON)
    assert names_the_table()
    assert not agent.events("waiting")


@pytest.mark.parametrize("lock", [write_lock, pending_alter])
def test_a_first_start_copies_the_other_tables(db, agent, redis_server, lock):
    db.sql(TABLES)
    agent.configure({"u": mirror("u"), "t": mirror("t")})
    with lock(db):
        agent.start()
        assert_only_u_waits(db, agent, redis_server)
        assert f"{db.name}.u, which LOCK" in agent.call("status", status=None).stdout
    agent.wait()
    assert keys(redis_server).keys() == {"t:6", "u:1", "u:2"}


def test_a_copy_that_is_under_way_makes_way(db, agent, redis_server):
    db.sql(f"{TABLES}; INSERT INTO u SELECT n + 2, 0, 0 FROM {numbers(998)}")
    agent.configure({"u": mirror("u"), "t": mirror("t")}, source={"url": db.url, "backfill_rows_per_second": 500})
    agent.start()
    eventually(lambda: redis_server.client.exists("u:1"))
    with write_lock(db):
        assert_only_u_waits(db, agent, redis_server)
    agent.wait()
    assert len(keys(redis_server)) == 1001


def test_a_reread_a_comparison_and_a_key_sweep_wait(db, agent, redis_server):
    db.sql(f"{TABLES}; ALTER TABLE u PARTITION BY LIST (id) (PARTITION a VALUES IN (1), PARTITION b VALUES IN (2))")
    with agent.configure({"u": mirror("u"), "pages": invalidation("u", "page:{id}"), "t": mirror("t")}).running():
        cache(redis_server, "page:2")
        with write_lock(db) as locked:
            for statement in "SET binlog_row_image = MINIMAL", "UPDATE u SET m = 9 WHERE id = 1":
                locked(statement)
            locked("ALTER TABLE u DROP PARTITION b")
            assert_only_u_waits(db, agent, redis_server)
        agent.wait()
    assert keys(redis_server) == {"t:6": {"id": 6, "n": 5}, "u:1": {"id": 1, "n": 1, "m": 9}}


@pytest.mark.parametrize("lock", [write_lock, pending_alter])
def test_joined_documents_are_rebuilt_afterwards_even_by_another_leader(db, agent, redis_server, lock):
    db.sql(f"{TABLES}; CREATE TABLE j (id INT PRIMARY KEY)")
    joined = mirror("j", include={"us": {"count": "u", "join": {"id": "n"}}})
    process = agent.configure({"j": joined, "t": mirror("t")}).start()
    agent.wait()
    with lock(db):
        db.sql(";".join(f"INSERT INTO j VALUES ({id})" for id in range(1, 251)))
        assert_only_u_waits(db, agent, redis_server)
        kill(process)
    agent.once()
    found = keys(redis_server)
    assert (len(found), found["j:1"], reconciled(agent)) == (251, {"id": 1, "us": 2}, {"t"})


def test_shared_members_and_entries_are_settled_afterwards(db, agent, redis_server):
    db.sql(f"{TABLES}; INSERT INTO u VALUES (3, 3, 0); CREATE TABLE v LIKE u; INSERT INTO v VALUES (2, 7, 7)")
    members = {"table": "u", "to": [{"sink": "cache", "set": "ns", "member": "{n}"}]}
    rules = {"ns": members, "u": mirror("u", "x:{id}"), "v": mirror("v", "x:{id}"), "t": mirror("t")}
    with agent.configure(rules).running():
        before = reconciled(agent)
        with write_lock(db) as locked:
            locked("DELETE FROM u WHERE id > 1")
            eventually(lambda: agent.events("table locked"))
            db.sql("UPDATE t SET n = 1")
            eventually(lambda: b'"n":1' in redis_server.client.get("t:1"), SOON)
            assert b"1" in redis_server.client.smembers("ns")
            with pytest.raises(BinsyncError, match=r"\.u, which LOCK"):
                agent.wait(timeout=0)
        agent.wait()
    assert redis_server.client.smembers("ns") == {b"1"}
    assert b'"n":7' in redis_server.client.get("x:2")
    assert (reconciled(agent), agent.events("waiting"), agent.json("dlq", "list")) == (before, [], [])


def test_a_cascade_search_waits(db, agent, opensearch):
    db.sql(f"""{TABLES}; CREATE TABLE p (id INT PRIMARY KEY); INSERT INTO p VALUES (1);
        CREATE TABLE c (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE);
        INSERT INTO c VALUES (1, 1), (2, NULL)""")
    with agent.configure({"c": index("c"), "t": index("t")}).running():
        with write_lock(db, "p WRITE, c") as locked:
            locked("DELETE FROM p")
            db.sql("SET binlog_row_image = MINIMAL; UPDATE t SET id = 6")
            eventually(lambda: documents(opensearch, "t").keys() == {"6"}, SOON)
        agent.wait()
    assert documents(opensearch, "c").keys() == {"2"}
    assert not agent.events("waiting")
