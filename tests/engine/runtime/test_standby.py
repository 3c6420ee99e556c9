import contextlib
import signal
import time

import pytest

from binsync.config.loading import load
from binsync.engine.runtime import catch_up
from binsync.engine.runtime.lease import Candidate
from binsync.errors import BinsyncError
from binsync.model.checkpoint import Lease
from binsync.sinks.state_store import Record
from tests.agent import kill, lane_in_process
from tests.engine.oracle import scaled
from tests.faults import eventually
from tests.scenes import INDEX, STRING, assert_index_is_right, assert_keys_are_right, fill, rule


@contextlib.contextmanager
def until_standing_by(agent, *lanes):
    before = len(agent.events("standing by"))
    yield
    eventually(lambda: {event["lane"] for event in agent.events("standing by")[before:]} == {*lanes})


def test_a_standby_takes_over_without_waiting_for_the_lease_after_sigterm_or_a_crash(db, agent, redis_server):
    fill(db)
    leader = agent.configure({"t": rule(STRING)}).start()
    agent.wait()
    for id, number in (1, signal.SIGTERM), (2, signal.SIGKILL):
        with until_standing_by(agent, "cache"), scaled(agent, "binsync.engine.runtime.lease.LEASE_SECONDS", 1000):
            standby = agent.start()
        kill(leader, number)
        assert leader.wait(30) == (0 if number == signal.SIGTERM else -number)
        db.sql(f"DELETE FROM t WHERE id = {id}")
        agent.wait()
        assert_keys_are_right(db, redis_server)
        leader = standby
    assert len(agent.events("reconciling")) == 1


def test_a_lease_from_another_machine_is_taken_only_once_it_has_stood_still(monkeypatch):
    now = [0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    candidate, lease = Candidate(), Lease(holder="h", machine="elsewhere", pid=2**30, renewed_at=0)
    verdicts = []
    for now[0], revision in (100, "a"), (109, "b"), (118, "b"), (120, "b"):
        verdicts.append(candidate.may_lead(Record(None, lease, revision)))
    assert verdicts == [False, False, False, True]


def test_a_paused_leader_that_wakes_writes_nothing_stale_and_stands_by(db, agent, opensearch, redis_server):
    fill(db)
    leader = agent.configure({"t": rule(INDEX, STRING)}).start()
    agent.wait()
    with until_standing_by(agent, "cache", "search"):
        agent.start()
    kill(leader, signal.SIGSTOP)
    db.sql("UPDATE t SET v = 'stale'; INSERT INTO t VALUES (9, 'stale')")
    agent.wait()  # The leader's process is there all along, so this is a takeover by the lease alone.
    # The leader's socket has both changes, and it would send the second soon after the first. So hide the second.
    db.sql("SET sql_log_bin = 0; UPDATE t SET v = 'newer'; DELETE FROM t WHERE id = 9")
    agent.call("resync")
    with until_standing_by(agent, "cache", "search"):
        kill(leader, signal.SIGCONT)
    agent.wait()
    assert_index_is_right(db, opensearch)
    assert_keys_are_right(db, redis_server)


def test_commands_leave_the_work_to_a_running_agent(db, agent, redis_server, monkeypatch):
    fill(db)
    fill(db, table="u")
    rules = {"t": rule(STRING), "u": rule(STRING | {"string": "u:{id}"}, table="u")}
    with agent.configure(rules).running():
        redis_server.client.mset({"t:1": "wrong", "t:9": "orphan", "u:1": "wrong"})
        agent.call("resync", "t")
        assert redis_server.client.mget("t:9", "u:1") == [None, b"wrong"]
        db.sql("DELETE FROM u")
        agent.once()
        assert_keys_are_right(db, redis_server)
        assert len(agent.events("following")) == 1

        monkeypatch.setattr(catch_up, "OTHER_RULES_SECONDS", 0)
        edited = load(agent.configure(rules | {"t": rule(STRING, where="id = 1")}).file)
        with pytest.raises(BinsyncError, match="the running agent has other rules"):
            lane_in_process(edited, "cache", once=True).run()
