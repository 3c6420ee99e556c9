"""A restart begins near its position in the binlog file, and gets just what it would have got without that."""

import contextlib
import random
import signal
import time

import pytest

from binsync.model.checkpoint import Checkpoint, LogFile, Position
from binsync.sandbox import MysqlServer
from binsync.sinks.redis import deltas
from binsync.source.binlog import shortcut as shortcut_module
from binsync.source.binlog.client import Binlog
from binsync.source.binlog.shortcut import Shortcut
from binsync.source.protocol import LogUnavailable
from binsync.source.server.gtid import GtidSet
from binsync.source.server.places import file_number
from binsync.source.server.server import Server
from binsync.source.server.session import MysqlError
from tests.agent import TIMEOUT, keys, kill
from tests.engine.oracle import MYSQL, only_on
from tests.faults import eventually

GTIDS_OFF = "SET GLOBAL gtid_mode = ON_PERMISSIVE; SET GLOBAL gtid_mode = OFF_PERMISSIVE"
GTIDS_ON = "SET GLOBAL gtid_mode = ON_PERMISSIVE; SET GLOBAL gtid_mode = ON"
LOGS = "SHOW BINARY LOGS"
STRANGER = "99999999-9999-9999-9999-999999999999"
BYTES_READ = (
    "SELECT sum_number_of_bytes_read FROM performance_schema.file_summary_by_event_name "
    "WHERE event_name = 'wait/io/file/sql/binlog'"
)


@pytest.fixture
def server(db):
    only_on(db, *MYSQL)
    if db.server.stock:
        pytest.skip("a shortcut goes with GTIDs, which this server lacks")
    db.sql("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, body MEDIUMBLOB)")
    with contextlib.closing(Server(db.address)) as server:
        yield server


def read_all(server, start):
    """Each position on the way to the log's end, with the entries that led to it."""
    goal, newest, steps = server.executed(), file_number(server.log_end()[0]), []
    deadline = time.monotonic() + TIMEOUT
    with contextlib.closing(Binlog(server, start)) as binlog:
        while not (binlog.file and binlog.file.number == newest and binlog.transactions.seen.covers(goal)):
            assert time.monotonic() < deadline
            steps.append((binlog.read(1), binlog.position()))
    return steps


def entries(server, start):
    return [entry for taken, _ in read_all(server, start) for entry in taken]


def after_a_row(db, server):
    start = Position(gtids=str(server.executed()))
    db.sql("INSERT INTO t (body) VALUES ('first')")
    return read_all(server, start)[-1][1]


def test_a_restart_has_the_server_read_only_what_is_new(db, server, agent, redis_server):
    agent.configure({"t": {"table": "t", "fields": ["id"], "to": [{"sink": "cache", "string": "t:{id}"}]}}).once()
    db.sql("INSERT INTO t (body) VALUES (REPEAT('x', 4000000));" * 20 + "INSERT INTO t (body) VALUES ('')")
    agent.once()
    agent.once()  # With nothing to do, it keeps the shortcut.
    before = db.sql(BYTES_READ)[0][0]
    db.sql("DELETE FROM t WHERE id = 21")
    agent.once()
    assert sorted(keys(redis_server)) == sorted(f"t:{id}" for id in range(1, 21))
    assert db.sql(BYTES_READ)[0][0] - before < 40_000_000  # Of 80. A look at the file's start reads some too.


@pytest.mark.parametrize("seed", range(3))
def test_each_position_gives_the_same_with_its_shortcut_and_without(db, server, seed):
    chance, row = random.Random(seed), "INSERT INTO t (body) VALUES (REPEAT('x', 90000));"
    scripts = [
        row,
        row,
        f"BEGIN; {row * 9} COMMIT",
        f"BEGIN; {row * 4} SAVEPOINT p; {row * 5} COMMIT",
        f"SET binlog_transaction_compression = ON; {row}",
        f"XA START 'x'; {row} XA END 'x'; XA PREPARE 'x'; FLUSH BINARY LOGS; XA COMMIT 'x'",
        "ALTER TABLE t COMMENT 'again'",
        "FLUSH BINARY LOGS",
    ]
    start = Position(gtids=str(server.executed()))
    for script in chance.sample(scripts * 2, 2 * len(scripts)):
        db.sql(script)
    positions = {position.model_dump_json(): position for _, position in read_all(server, start)}.values()
    assert sum(Shortcut.parse(position.cursor).offset > 4 for position in positions) > 3
    for position in positions:
        assert entries(server, position) == entries(server, position.model_copy(update={"cursor": ""}))


def test_transactions_that_the_log_lacks_are_still_noticed(db, server):
    position = after_a_row(db, server)
    db.sql(f"SET GLOBAL gtid_purged = '+{STRANGER}:1'")
    with pytest.raises(LogUnavailable):
        read_all(server, position)


@pytest.mark.parametrize("other", [{"server": STRANGER}, {"created": 1}, {"file": 9999}, {"offset": 1 << 31}])
def test_one_into_another_file_is_not_taken(db, server, other):
    earlier, later = after_a_row(db, server), [after_a_row(db, server) for _ in range(2)][-1]
    earlier.cursor = " ".join(map(str, Shortcut.parse(later.cursor)._replace(**other)))
    assert len(entries(server, earlier)) == 2


def test_a_file_that_is_purged_at_the_last_moment_is_only_an_outage(db, server, monkeypatch):
    position, nearest_file = after_a_row(db, server), shortcut_module.nearest_file

    def then_purge(*arguments):
        file = nearest_file(*arguments)
        db.sql("FLUSH BINARY LOGS")
        eventually(lambda: db.sql(f"PURGE BINARY LOGS TO '{server.log_end()[0]}'") or len(db.sql(LOGS)) == 1)
        return file

    with monkeypatch.context() as patch, pytest.raises(MysqlError):
        patch.setattr(shortcut_module, "nearest_file", then_purge)
        read_all(server, position)
    assert entries(server, position) == []


def test_a_position_is_not_ahead_of_files_that_came_with_the_first(db, server):
    position = after_a_row(db, server)
    db.sql("INSERT INTO t (body) VALUES ('second'); FLUSH BINARY LOGS")
    with contextlib.closing(Binlog(server, position)) as binlog:
        binlog.first_file()
        assert binlog.position() == position


def test_past_4_gb_only_the_file_is_named():
    shortcut = Shortcut(STRANGER, 3, 1000, 500)
    assert shortcut.into(LogFile(number=3, created=1000, size=(1 << 32) - 1)) == shortcut
    assert shortcut.into(LogFile(number=3, created=1000, size=1 << 32)) == (STRANGER, 3, 1000, 4)


def saved_position(redis_server):
    fields = redis_server.client.hmget("binsync:shop:cache:state", "checkpoint", "moved")
    return Checkpoint.decode(deltas.merged(*fields)).position


@pytest.fixture
def own(agent):
    """A server whose history a test may upset, and an agent that mirrors its table."""
    with MysqlServer("8.4") as mysql:
        mysql.sql("CREATE DATABASE shop; CREATE TABLE shop.t (id INT PRIMARY KEY, n INT); FLUSH BINARY LOGS")
        mysql.sql("INSERT INTO t VALUES (1, 0)", "shop")
        agent.source = mysql.url("shop")
        agent.configure({"t": {"table": "t", "fields": "*", "to": [{"sink": "cache", "string": "t:{id}"}]}}).once()
        yield mysql


@pytest.mark.parametrize("began_without", [False, True])
def test_rows_logged_without_gtids_while_the_agent_was_stopped_arrive(own, agent, redis_server, began_without):
    if began_without:
        own.sql(GTIDS_OFF)
        redis_server.client.flushall()
        with agent.running():
            own.sql(GTIDS_ON + "; UPDATE t SET n = 7", "shop")
            eventually(lambda: not GtidSet.parse(saved_position(redis_server).gtids).place)
            agent.wait()
    own.sql(GTIDS_OFF)
    own.sql("UPDATE t SET n = 1", "shop")
    own.sql(GTIDS_ON)
    own.sql("INSERT INTO t VALUES (2, 2)", "shop")
    agent.once()
    assert keys(redis_server) == {"t:1": {"id": 1, "n": 1}, "t:2": {"id": 2, "n": 2}}


def test_a_reset_under_a_running_agent_stops_it_though_the_gtids_are_soon_used_again(own, agent):
    own.sql("UPDATE t SET n = 1", "shop")
    agent.once()
    followed, process = len(agent.events("following")), agent.start()
    eventually(lambda: len(agent.events("following")) > followed)
    kill(process, signal.SIGSTOP)
    own.sql("RESET BINARY LOGS AND GTIDS;" + "UPDATE t SET n = n + 1;" * 30, "shop")
    kill(process, signal.SIGCONT)
    eventually(lambda: "reset or restored" in agent.log)
