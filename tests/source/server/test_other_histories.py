import os
import time

import pytest

from binsync.engine.runtime.resume import resumed
from binsync.model.checkpoint import Ahead, Checkpoint, LogFile, Position
from binsync.sandbox import MysqlServer
from binsync.source.protocol import Verdict
from binsync.source.server.failover import judge, judge_file
from binsync.source.server.gtid import GtidSet
from tests.agent import keys
from tests.conftest import Database
from tests.faults import eventually
from tests.source.server.test_failover import VERSION, causes, configure, reset_binlog, values

TABLE = "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(20)); INSERT INTO t VALUES (1, 'a'), (2, 'a')"
A, B = "aaaaaaaa-0000-0000-0000-000000000000", "bbbbbbbb-0000-0000-0000-000000000000"


@pytest.fixture(scope="module")
def own_server():
    with MysqlServer(VERSION) as server:
        yield server


@pytest.fixture
def mysql(own_server):
    reset_binlog(own_server)
    return own_server


@pytest.fixture
def filled(db, agent, redis_server):
    db.sql(TABLE)
    configure(agent, db.url)
    agent.once()
    redis_server.client.set("page:1", "cached")
    return keys(redis_server)


def newest_file(server):
    return server.sql("SHOW BINARY LOGS")[-1][0]


def await_next_second(server):
    """That is how exactly a binlog file states when it was made."""
    made = int(os.stat(server.folder / "data" / newest_file(server)).st_mtime)
    eventually(lambda: time.time() > made + 1.1)


def pass_the_old_gtids(db):
    db.sql("; ".join(f"UPDATE t SET v = 'new {number}'" for number in range(10)))


def assert_refused_until_resync(agent, db, redis_server, before):
    assert "binsync resync" in agent.once(status=1).stderr
    assert "binsync resync" in agent.call("check", status=1).stdout
    assert keys(redis_server) == before
    agent.call("resync")
    assert keys(redis_server) == {f"t:{key}": {"id": key, "v": v} for key, v in db.sql("SELECT * FROM t")}


def test_a_purged_binlog_is_made_up_for_by_a_reconcile(db, agent, redis_server, filled):
    db.sql("DELETE FROM t WHERE id = 1; UPDATE t SET v = 'b'; FLUSH BINARY LOGS")
    purge = f"PURGE BINARY LOGS TO '{newest_file(db.server)}'; SHOW BINARY LOGS"
    eventually(lambda: len(db.sql(purge)) == 1)
    assert db.server.mariadb or "no longer kept" in agent.call("check").stdout
    agent.once()
    assert keys(redis_server) == {"t:2": {"id": 2, "v": "b"}}
    assert causes(agent, "reconciling") == ["first start", "the binlog was purged"]


def test_a_dump_that_is_loaded_without_logging_is_noticed_under_steady_writes(db, agent, redis_server, filled):
    if db.server.mariadb:
        pytest.skip("MariaDB keeps no record of such transactions")
    with agent.running():
        db.sql(f"SET sql_log_bin = 0; INSERT INTO t VALUES (3, 'loaded'); SET GLOBAL gtid_purged = '+{A}:1-5'")
        eventually(lambda: db.sql("UPDATE t SET v = IF(v = 'a', 'b', 'a') WHERE id = 1") or 3 in values(redis_server))


def test_a_corrupt_binlog_stops_the_lane_until_resync(db, agent, redis_server, filled):
    db.sql("UPDATE t SET v = 'damaged' WHERE id = 1")
    with open(db.server.folder / "data" / newest_file(db.server), "r+b") as file:
        file.seek(file.read().rindex(b"damaged"))
        file.write(b"D")
    assert "checksum" in agent.once(status=1).stderr
    assert keys(redis_server) == filled
    agent.call("resync")
    db.sql("DELETE FROM t WHERE id = 2")
    agent.once()
    assert values(redis_server) == {1: "damaged"}


def test_a_restart_of_the_server_costs_no_reconcile(db, agent, redis_server, filled):
    with agent.running():
        db.sql("UPDATE t SET v = 'b'")
        db.server.kill()
        db.server.start()
        db.sql("DELETE FROM t WHERE id = 1")
        agent.wait()
    assert values(redis_server) == {2: "b"}
    assert causes(agent, "reconciling") == ["first start"]


def test_an_unrelated_server_is_refused_until_resync(db, agent, redis_server, filled):
    with MysqlServer(VERSION) as stranger:
        stranger.sql(f"CREATE DATABASE {db.name}")
        other = Database(stranger, db.name)
        other.sql(f"{TABLE}; DELETE FROM t WHERE id = 1")
        pass_the_old_gtids(other)
        configure(agent, other.url)
        assert_refused_until_resync(agent, other, redis_server, filled)


@pytest.mark.parametrize("since", ["is behind", "has passed the old GTIDs", "has passed them in a later file"])
def test_a_server_that_was_reset_is_refused_until_resync(db, agent, redis_server, filled, since):
    await_next_second(db.server)
    reset_binlog(db.server)
    db.sql("DELETE FROM t WHERE id = 1")
    if "later file" in since:
        db.sql("FLUSH BINARY LOGS")
    if "passed" in since:
        pass_the_old_gtids(db)
    assert_refused_until_resync(agent, db, redis_server, filled)


def test_a_reset_under_a_running_agent_stops_it(db, agent, redis_server, filled):
    process = agent.start()
    eventually(lambda: len(agent.events("following")) == 2)
    await_next_second(db.server)
    reset_binlog(db.server)
    pass_the_old_gtids(db)
    assert process.wait(30) == 1
    assert "binsync resync" in causes(agent, "stopped")[0]
    assert keys(redis_server) == filled


def test_a_server_that_lost_the_end_of_its_log_and_used_those_gtids_again_is_refused(db, agent, redis_server, filled):
    name, size, *_ = db.sql("SHOW BINARY LOGS")[-1]
    db.sql("UPDATE t SET v = 'lost'")
    agent.once()
    before = keys(redis_server)
    db.sql("SET sql_log_bin = 0; UPDATE t SET v = 'a'")
    db.server.kill()
    os.truncate(db.server.folder / "data" / name, size)
    db.server.start()
    pass_the_old_gtids(db)
    assert_refused_until_resync(agent, db, redis_server, before)


@pytest.mark.parametrize(
    ("server", "executed", "read_only", "stored", "verdict"),
    [
        (A, f"{A}:1-9", True, {}, Verdict.BEHIND),
        (A, f"{A}:1-9", False, {}, Verdict.UNRELATED),
        (B, f"{A}:1-11", False, {"settled": True}, Verdict.CONTINUES),
        (B, f"{A}:1-11", False, {}, Verdict.UNPROVEN),
        (B, f"{A}:1-11", False, {"settled": True, "partial": f"{A}:11"}, Verdict.CONTINUES),
        (B, f"{A}:1-11", False, {"partial": f"{A}:11"}, Verdict.UNPROVEN),
        (B, f"{A}:1-10", False, {"settled": True, "partial": f"{A}:11"}, Verdict.DIVERGED),
    ],
)
def test_only_a_server_with_all_that_was_sent_continues_a_checkpoint(server, executed, read_only, stored, verdict):
    position = Position(gtids=f"{A}:1-10", partial=stored.get("partial", ""))
    checkpoint = Checkpoint(server=A, position=position, settled="settled" in stored)
    assert judge(checkpoint, server, GtidSet.parse(executed), read_only, atomic_sink=False) is verdict


def test_a_third_server_must_have_the_transaction_that_the_second_was_to_send_again():
    half_way = Checkpoint(server=A, position=Position(gtids=f"{A}:1-10", partial=f"{A}:11", offset=5))
    before_verdict, after_verdict = GtidSet.parse(f"{A}:1-10"), GtidSet.parse(f"{A}:1-11")
    moved = resumed(half_way, B, before_verdict, after_verdict, None)
    assert moved.position == Position(gtids=f"{A}:1-10")
    verdicts = [judge(moved, "third", GtidSet.parse(f"{A}:1-{last}"), False, atomic_sink=True) for last in (10, 11)]
    assert verdicts == [Verdict.DIVERGED, Verdict.CONTINUES]


@pytest.mark.parametrize(("server", "is_kept"), [(A, True), (B, False)])
def test_a_cut_batch_is_sent_again_in_one_piece_only_if_its_transaction_is_not_read_from_the_start(server, is_kept):
    saved, reached = (Position(gtids=f"{A}:1-10", partial=f"{A}:11", offset=offset) for offset in (900_000, 903_000))
    known, now = Checkpoint(server=A, position=saved, ahead=Ahead(position=reached)), GtidSet.parse(f"{A}:1-11")
    assert bool(resumed(known, server, now, now, None).ahead) is is_kept


@pytest.mark.parametrize(("number", "verdict"), [(6, Verdict.UNRELATED), (8, Verdict.CONTINUES), (9, Verdict.PURGED)])
def test_a_server_without_the_checkpoints_file_is_trusted_only_if_it_has_the_next(number, verdict):
    assert judge_file(LogFile(number=7, created=1), LogFile(number=number, created=2), read_only=False) is verdict
