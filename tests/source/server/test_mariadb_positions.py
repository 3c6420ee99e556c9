"""MariaDB's position in a domain is the GTID that it logged last, whose number needn't be the highest."""

import threading
from contextlib import closing

import pytest

from binsync.errors import Outage
from binsync.model.checkpoint import Position
from binsync.sandbox import MysqlServer
from binsync.sandbox.mysql import system_program
from binsync.source.binlog.client import Binlog
from binsync.source.server.gtid import GtidSet
from binsync.source.server.replica import MysqlReplica
from binsync.source.server.server import Server
from tests.agent import keys
from tests.engine.oracle import live_and_stopped, mirror, mirrored, reconciled
from tests.faults import eventually

pytestmark = pytest.mark.skipif(not system_program("mariadbd"), reason="MariaDB is not installed")

FROM_ANOTHER, FROM_ITSELF = "server_id = 99, gtid_seq_no = 5", "gtid_seq_no = 5"
from_either = pytest.mark.parametrize("setting", [FROM_ANOTHER, FROM_ITSELF], ids=["another", "itself"])


@pytest.fixture(scope="module")
def mysql():
    with MysqlServer("mariadb") as server:
        yield server


@pytest.fixture(autouse=True)
def table(db, agent):
    db.sql("RESET MASTER; SET gtid_seq_no = 100; CREATE TABLE t (id INT PRIMARY KEY)")
    agent.configure({"t": mirror("t")})


def insert(db, id, setting="@nothing = 0"):
    db.sql(f"SET {setting}; INSERT INTO t VALUES ({id})")


def purge(db):
    db.sql("FLUSH BINARY LOGS")
    newest = db.sql("SHOW BINARY LOGS")[-1][0]
    # The server keeps a file until its transactions are durable, and while a replica connection has it open.
    eventually(lambda: len(db.sql(f"PURGE BINARY LOGS TO '{newest}'; SHOW BINARY LOGS")) == 1)


def statements_after(db, gtids, count):
    entries = []
    with closing(Server(db.address)) as server, closing(Binlog(server, Position(gtids=gtids))) as binlog:
        eventually(lambda: entries.extend(binlog.read(0.1)) or len(entries) >= count)
        return [what.text.decode() for _, what in entries], binlog.transactions.position().gtids


@from_either
def test_a_lane_resumes_after_the_numbers_went_back_and_a_purge(db, agent, redis_server, setting):
    with agent.running():
        insert(db, 1, setting)
        eventually(lambda: keys(redis_server))
        db.sql("FLUSH BINARY LOGS")
        agent.wait()
    purge(db)
    agent.once()
    insert(db, 2)
    agent.once()
    assert keys(redis_server) == mirrored(db, "t")
    assert not reconciled(agent)
    assert not agent.events("waiting")


@from_either
@pytest.mark.parametrize("purges_first", [False, True])
def test_a_lane_starts_where_the_numbers_went_back(db, agent, redis_server, setting, purges_first):
    if purges_first:
        purge(db)
    insert(db, 1, setting)
    if not purges_first:
        purge(db)
    with agent.running():
        insert(db, 2)
        agent.wait()
    assert keys(redis_server) == mirrored(db, "t")
    assert not agent.events("waiting")


@from_either
@live_and_stopped
def test_a_write_under_a_number_that_was_passed_is_applied(db, agent, redis_server, setting, live):
    insert(db, 1, "server_id = 99")
    insert(db, 2)
    agent.once()
    if live:
        agent.start()
        eventually(lambda: len(agent.events("following")) == 2)
    insert(db, 3, setting)
    insert(db, 4, "server_id = 99")
    insert(db, 5)
    agent.wait() if live else agent.once()
    assert keys(redis_server) == mirrored(db, "t")
    assert not reconciled(agent)


def test_a_write_in_a_file_that_the_server_would_pass_over_is_not_lost(db, agent, redis_server):
    agent.once()
    insert(db, 1, FROM_ITSELF)
    db.sql("FLUSH BINARY LOGS")
    insert(db, 2)
    agent.once()
    assert keys(redis_server) == mirrored(db, "t")


@pytest.mark.parametrize("purges", [False, True])
def test_a_position_that_doesnt_say_which_gtid_was_last_is_resumed_from(db, purges):
    insert(db, 1, FROM_ANOTHER)
    if purges:
        purge(db)
    db.sql("SET server_id = 99, gtid_seq_no = 6; TRUNCATE t")
    own = f"0-{db.server.server_id}-100"
    texts, position = statements_after(db, f"{own},0-99-5", 1)
    assert texts == ["TRUNCATE t"]
    assert GtidSet.parse(position).domain_ends() == {"0": (6, "0-99")}


@from_either
def test_a_replica_is_waited_for_until_it_has_the_last_gtid_and_no_longer(db, setting):
    stopped = threading.Event()
    stopped.set()
    with MysqlServer("mariadb") as follower, closing(Server(db.address)) as source:
        follower.sql(f"CREATE DATABASE {db.name}; RESET MASTER")
        follower.replicate_from(db.server)
        follower.catch_up(db.server)
        follower.sql("STOP REPLICA SQL_THREAD")
        before = source.executed()
        insert(db, 1, setting)
        wanted = before.plus(GtidSet.parse(db.sql("SELECT @@gtid_binlog_pos")[0][0]).members())
        with closing(MysqlReplica(follower.address(), source)) as replica:
            with pytest.raises(Outage, match="has yet to apply"):
                replica.await_visible(wanted, stopped)
            insert(db, 2, setting.replace("= 5", "= 6"))
            follower.sql("START REPLICA SQL_THREAD")
            eventually(lambda: follower.sql("SELECT @@gtid_slave_pos") == db.sql("SELECT @@gtid_binlog_pos"))
            replica.check()
            replica.await_visible(wanted, stopped)
