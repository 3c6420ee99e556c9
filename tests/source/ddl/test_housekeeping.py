"""Amazon RDS writes to `mysql.rds_*` in statement format, every few minutes."""

import pytest

from binsync.model.schema import TableName
from binsync.source.ddl.statements import Effect, classify
from tests.agent import keys
from tests.engine.oracle import cache, cached, catch_up, invalidation, mirror, mirrored, reconciled

TABLES = """
    CREATE TABLE mysql.rds_heartbeat2 (id INT PRIMARY KEY, value BIGINT);
    CREATE TABLE mysql.rds_sysinfo (name VARCHAR(25), value VARCHAR(50));
    CREATE TABLE t (id INT PRIMARY KEY, value INT); INSERT INTO t VALUES (1, 1), (2, 2)"""
HARMLESS = [
    "INSERT INTO mysql.rds_heartbeat2(id, value) values (1,1700000000000) ON DUPLICATE KEY UPDATE value = 17",
    "/* rds */ insert low_priority ignore `mysql` . `rds_heartbeat2` value (2, unix_timestamp(now(3)) * 1000)",
    "INSERT /*!50000 HIGH_PRIORITY */ INTO mysql/**/.rds_sysinfo SET name = NAME_CONST('n', 'f(1); DELETE FROM t')",
    "INSERT INTO mysql.rds_sysinfo (name) SELECT COUNT(*) FROM mysql.rds_heartbeat2 WHERE id IN (1, 2)",
    "-- beat\nREPLACE LOW_PRIORITY INTO mysql.rds_heartbeat2 VALUES (1, 5), (3, (1 + 2))",
    "UPDATE LOW_PRIORITY IGNORE mysql.rds_heartbeat2 AS h SET h.value = h.value + 1, id = id ORDER BY id, value",
    "UPDATE mysql.rds_heartbeat2 h LEFT JOIN mysql.rds_sysinfo s USING (value) SET h.value = 9",
    "DELETE QUICK IGNORE FROM mysql.rds_sysinfo where name = 'innodb_txn_key' ORDER BY name, value",
    "DELETE h FROM mysql.rds_heartbeat2 h, mysql.rds_sysinfo s WHERE h.id = 3",
    "DELETE FROM h USING mysql.rds_heartbeat2 h JOIN mysql.rds_sysinfo s ON h.id = 2",
    "DELETE FROM mysql.rds_heartbeat2 ORDER BY id, value LIMIT 1",
]
WRITES = [
    "INSERT INTO rds_heartbeat2 VALUES (1, 1)",
    "INSERT INTO shop.rds_heartbeat2 VALUES (1, 1)",
    "INSERT INTO `mysql.rds_heartbeat2` VALUES (1, 1)",
    "INSERT INTO MySQL.rds_heartbeat2 VALUES (1, 1)",
    "INSERT INTO mysql.rdsx VALUES (1, 1)",
    "INSERT INTO t SELECT * FROM mysql.rds_heartbeat2",
    "INSERT INTO mysql.rds_heartbeat2 VALUES (1, f())",
    "INSERT INTO mysql.rds_heartbeat2 VALUES (1, shop.now())",
    "INSERT INTO mysql.rds_heartbeat2 VALUES (1, `now` /* */ ())",
    "INSERT INTO mysql.rds_heartbeat2 VALUES (1, 1) ON DUPLICATE KEY UPDATE value = /*!50000 f*/(1)",
    "INSERT INTO mysql.rds_heartbeat2 VALUES (1, 'unclosed)",
    "UPDATE mysql.rds_heartbeat2, t SET t.value = 1",
    "UPDATE mysql.rds_heartbeat2 h JOIN t USING (id) SET t.value = 1",
    "UPDATE mysql.rds_heartbeat2 h STRAIGHT_JOIN (t) SET t.value = 1",
    "UPDATE mysql.rds_heartbeat2 h JOIN mysql.rds_sysinfo s ON h.set = @set, t SET t.value = 1",
    "UPDATE mysql.rds_heartbeat2 h JOIN mysql.rds_sysinfo s ON f(h.id) SET h.value = 1",
    "DELETE FROM mysql.rds_heartbeat2 WHERE shop.f(id)",
    "DELETE t FROM mysql.rds_heartbeat2 USE INDEX FOR ORDER BY (PRIMARY), t",
    "DELETE FROM mysql.rds_heartbeat2, t USING mysql.rds_heartbeat2 JOIN t",
    "DELETE FROM mysql.rds_heartbeat2 USING (mysql.rds_heartbeat2, t)",
    "CREATE TABLE mysql.rds_copy SELECT f()",
]


@pytest.fixture
def rds(db):
    db.sql(TABLES)
    yield
    db.sql("DROP TABLE IF EXISTS mysql.rds_heartbeat2, mysql.rds_sysinfo, mysql.rds_copy")


@pytest.mark.parametrize("sql", HARMLESS)
@pytest.mark.parametrize("database", ["", "shop"])
def test_a_write_to_rds_tables_alone_changes_no_other(sql, database):
    effect = classify(sql, database)
    assert effect.written
    assert not effect.is_write


@pytest.mark.parametrize("sql", WRITES)
def test_a_write_that_can_reach_another_table_still_counts(sql):
    assert classify(sql, "shop").is_write


def test_names_are_read_as_the_server_reads_them():
    monitor = frozenset([TableName("mysql", "RDS_Monitor")])
    assert classify("DELETE FROM RDS_Monitor", "mysql") == Effect(written=monitor, targets=monitor)
    assert not classify("DELETE FROM MYSQL.RDS_MONITOR", "", ignores_case=True).is_write
    assert classify("DELETE FROM rds_x USING shop.t AS rds_x", "mysql").is_write


@pytest.mark.usefixtures("rds")
def test_housekeeping_deletes_no_key_and_reads_no_row(db, agent, redis_server):
    db.sql("CREATE TABLE log_r (id INT PRIMARY KEY)")
    # The second pattern also fits the name mysql.rds_heartbeat2.
    agent.configure({"t": mirror("t"), "pages": invalidation("*.*_*r*", "page:{id}")}).once()
    cache(redis_server, "page:1")
    statements = [
        *HARMLESS,
        *["SET STATEMENT max_statement_time = 60 FOR DELETE FROM mysql.rds_sysinfo"] * db.server.mariadb,
        "SET sql_mode = 'ANSI_QUOTES'",
        'REPLACE "mysql"."rds_heartbeat2" ("id") VALUES (7)',
        "USE mysql",
        "UPDATE rds_heartbeat2 SET value = 0",
        "CREATE TABLE IF NOT EXISTS rds_copy SELECT * FROM rds_heartbeat2",
        "TRUNCATE rds_heartbeat2",
    ]
    db.sql(f"SET binlog_format = STATEMENT; {'; '.join(statements)}")
    assert catch_up(db, agent) == 0
    assert not reconciled(agent)
    assert cached(redis_server) == {"page:1"}


@pytest.mark.usefixtures("rds")
def test_a_function_that_housekeeping_calls_is_followed(db, agent, redis_server):
    db.sql("CREATE FUNCTION f() RETURNS INT DETERMINISTIC BEGIN DELETE FROM t WHERE id = 1; RETURN 1; END")
    agent.configure({"t": mirror("t")}).once()
    db.sql("SET binlog_format = STATEMENT; INSERT INTO mysql.rds_heartbeat2 VALUES (1, f())")
    agent.once()
    assert keys(redis_server) == mirrored(db, "t")


@pytest.mark.usefixtures("rds")
def test_a_rule_on_an_rds_table_follows_its_statements(db, agent, redis_server):
    agent.configure({"beat": mirror("mysql.rds_heartbeat2", "beat:{id}")}).once()
    db.sql("SET binlog_format = STATEMENT; INSERT INTO mysql.rds_heartbeat2 VALUES (1, 5)")
    agent.once()
    assert keys(redis_server) == {"beat:1": {"id": 1, "value": 5}}
