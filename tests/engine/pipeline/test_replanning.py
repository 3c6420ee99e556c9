"""After DDL a lane reads again only the tables that it may have changed."""

import contextlib
import re

import pytest

from tests.agent import keys
from tests.engine.oracle import scaled
from tests.faults import eventually

TENANTS = 12
RULE = {"table": "t_*", "fields": "*", "to": [{"sink": "cache", "string": "{_table}:{id}"}]}


def fill(db, more=""):
    for number in range(TENANTS):
        db.sql(f"CREATE TABLE t_{number} (id INT PRIMARY KEY, p INT{more}); INSERT INTO t_{number} VALUES (1, 1)")


@contextlib.contextmanager
def definitions_read(db):
    """Gives a list, which then gets a table's name for each query of its columns."""
    db.sql("TRUNCATE mysql.general_log; SET GLOBAL log_output = 'TABLE', GLOBAL general_log = ON")
    try:
        yield (names := [])
    finally:
        db.sql("SET GLOBAL general_log = OFF, GLOBAL log_output = DEFAULT")
    ours = "user_host NOT LIKE 'root%' AND argument LIKE '%information_schema.columns%'"
    logged = db.sql(f"SELECT CONVERT(argument USING utf8mb4) FROM mysql.general_log WHERE {ours}")
    names += sorted(re.search(r"table_name = '(\w+)'", query)[1] for (query,) in logged)


def test_ddl_costs_the_reading_of_its_own_table(db, agent, redis_server):
    fill(db)
    with agent.configure({"t": RULE}).running():
        with definitions_read(db) as names:
            db.sql("ALTER TABLE t_1 ADD n INT DEFAULT 7; CREATE TABLE t_new LIKE t_0; INSERT INTO t_new VALUES (2, 2)")
            db.sql("DROP TABLE t_2; CREATE TABLE other (id INT)")
            agent.wait()
        assert names == ["t_1", "t_new"]
        found = keys(redis_server)
        assert (found["t_1:1"]["n"], found["t_new:2"]["p"], "t_2:1" in found) == (7, 2, False)

        with definitions_read(db) as names:
            for number in range(3, TENANTS):
                db.sql(f"ALTER TABLE t_{number} ADD n INT DEFAULT 8")
            agent.wait()
        assert names == sorted(f"t_{number}" for number in range(3, TENANTS))
        assert [keys(redis_server)[f"t_{number}:1"]["n"] for number in range(3, TENANTS)] == [8] * (TENANTS - 3)


@pytest.mark.parametrize(
    ("ddl", "delete"),
    [
        ("RENAME TABLE p TO q; RENAME TABLE q TO r", "DELETE FROM r"),
        ("ALTER TABLE p RENAME COLUMN id TO code", "DELETE FROM p"),
    ],
)
def test_foreign_keys_follow_a_renamed_parent(db, agent, redis_server, ddl, delete):
    db.sql("CREATE TABLE p (id INT PRIMARY KEY); INSERT INTO p VALUES (1)")
    fill(db, ", FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE")
    with agent.configure({"t": RULE}).running():
        with definitions_read(db) as names:
            db.sql("ALTER TABLE p ADD n INT")
            agent.wait()
        assert names == ["p"]
        db.sql(ddl)
        agent.wait()
        assert len(keys(redis_server)) == TENANTS
        db.sql(delete)
        agent.wait()
        assert keys(redis_server) == {}


def test_a_pattern_takes_up_a_table_once_it_is_granted(db, agent, redis_server):
    fill(db)
    db.sql("CREATE USER narrow IDENTIFIED BY 'pw'; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO narrow")
    db.sql("GRANT INSERT ON t_0 TO narrow;" + ";".join(f"GRANT SELECT ON t_{n} TO narrow" for n in range(1, TENANTS)))
    agent.source = re.sub("//.*@", "//narrow:pw@", db.url)
    with scaled(agent.configure({"t": RULE}), "binsync.engine.pipeline.loop.REPLAN_SECONDS", 0.05), agent.running():
        assert "t_0:1" not in keys(redis_server)
        with definitions_read(db) as names:
            db.sql("GRANT SELECT ON t_0 TO narrow")
            eventually(lambda: "t_0:1" in keys(redis_server))
        agent.wait()
        assert (names, {each["table"] for each in agent.events("repaired")}) == (["t_0"], {f"{db.name}.t_0"})

        db.sql("CREATE TABLE t_new LIKE t_0; INSERT INTO t_new VALUES (2, 2)")  # Until its grant, it isn't even listed.
        agent.wait()
        db.sql("GRANT SELECT ON t_new TO narrow")
        eventually(lambda: "t_new:2" in keys(redis_server))
