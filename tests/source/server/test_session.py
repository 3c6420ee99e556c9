"""Connections work alike whatever the server's defaults are, and whatever descriptor they get."""

import contextlib
import os
import resource

import pytest

from binsync.model.checkpoint import Position
from binsync.source.binlog.client import Binlog
from binsync.source.server.server import Server
from binsync.source.server.session import Session
from tests.agent import keys
from tests.engine.oracle import mirror, numbers, only_on, selected

HOSTILE = {
    "autocommit": 0,
    "completion_type": "RELEASE",
    "max_join_size": 1,
    "sql_select_limit": 1,
    "sql_auto_is_null": 1,
    "sql_safe_updates": 1,
    "sql_quote_show_create": 0,
    "sql_mode": "ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH",
    "group_concat_max_len": 4,
    "div_precision_increment": 0,
    "max_sort_length": 64,
    "sort_buffer_size": 32768,
    "lc_messages": "de_DE",
    "lc_time_names": "de_DE",
    "default_week_format": 3,
    "character_set_results": "latin1",
    "collation_connection": "latin1_bin",
}
OF_MYSQL = {"max_execution_time": 1, "default_collation_for_utf8mb4": "utf8mb4_general_ci"}
OF_MARIADB = {"max_statement_time": 0.001, "idle_transaction_timeout": 1, "old_mode": "ZERO_DATE_TIME_CAST"}


@contextlib.contextmanager
def defaults(db, **variables):
    """Gives a cursor whose session began before them."""
    with db.connect() as connection, connection.cursor() as cursor:
        try:
            for name, value in variables.items():
                cursor.execute(f"SET @{name} = @@global.{name}; SET GLOBAL {name} = %s", [value])
            yield cursor
        finally:
            for name in variables:
                cursor.execute(f"SET GLOBAL {name} = @{name}")


@pytest.mark.parametrize(
    "variables",
    [{"autocommit": 0}, {"init_connect": "SET autocommit = 0"}, {"init_connect": "SET completion_type = 1; BEGIN"}],
    ids=str,
)
def test_a_session_that_has_read_a_table_blocks_no_alter(db, variables):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY)")
    with defaults(db, **variables) as cursor, Session(db.address) as session:
        session.query(f"SELECT * FROM {db.name}.t")
        cursor.execute("SET lock_wait_timeout = 1")
        cursor.execute("ALTER TABLE t ADD n INT")


def test_a_lane_copies_and_follows_under_hostile_defaults(db, agent, redis_server):
    db.sql(f"""
        CREATE TABLE t (id INT PRIMARY KEY, name CHAR(9), third DECIMAL(9, 4) AS (id / 3) VIRTUAL);
        INSERT INTO t (id, name) SELECT n, 'é名' FROM {numbers(2000)}""")
    agent.configure({"t": mirror("t", where="name <> 'É'")})
    variables = HOSTILE | (OF_MARIADB if db.server.mariadb else OF_MYSQL)
    with defaults(db, **variables, init_connect="SET NAMES latin1, time_zone = '+09:00'") as cursor, agent.running():
        cursor.execute("SET lock_wait_timeout = 5")
        cursor.execute("ALTER TABLE t COMMENT 'changed'")
        cursor.execute("UPDATE t SET name = 'ß' WHERE id = 1")
        agent.wait()
    assert keys(redis_server) == selected(db, "SELECT * FROM t", "t:{id}")
    assert not agent.events("waiting")


def test_init_connect_hides_no_write_from_the_replica_connection(db, agent, redis_server):
    only_on(db, "mariadb")
    db.sql("CREATE TABLE t (id INT PRIMARY KEY)")
    agent.configure({"t": mirror("t")}).once()
    db.sql("SET skip_replication = 1; INSERT INTO t VALUES (1); SET skip_replication = 0; INSERT INTO t VALUES (2)")
    with defaults(db, init_connect="SET skip_replication = 1"):
        agent.call("run", "--once", timeout=30)
    assert keys(redis_server).keys() == {"t:1", "t:2"}


def test_the_binlog_is_read_through_a_descriptor_above_1023(db):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 2048:
        pytest.skip("a process may not have so many files")
    with contextlib.ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        while stack.enter_context(open(os.devnull)).fileno() < 1024:
            pass
        server = stack.enter_context(contextlib.closing(Server(db.address)))
        binlog = stack.enter_context(contextlib.closing(Binlog(server, Position(gtids=str(server.executed())))))
        assert binlog.socket.fileno() > 1024
        assert not any(binlog.read(0.01) for _ in range(10))
        db.sql("CREATE TABLE t (id INT PRIMARY KEY)")
        assert any(binlog.read(1) for _ in range(30))


def test_raw_answers_that_repeat_or_begin_alike_are_each_their_own(db):
    values = ["0", "0", "1", "0", "long" * 5000 + "a", "long" * 5000 + "b", "0"]
    with Session(db.address) as session:
        for value in values:
            (row,) = session.raw_rows(f"SELECT CAST('{value}' AS CHAR(30000)) AS answer", 10)
            assert row.endswith(value.encode()) and len(row) <= len(value) + 3
        assert session.raw_rows("DO 0", 10) == session.raw_rows("SELECT 0 FROM DUAL WHERE FALSE", 10) == []
        assert session.value("SELECT 7") == 7
