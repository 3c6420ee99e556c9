"""What `wait` makes of a lane's lease, and of a paused rule."""

from types import SimpleNamespace

from binsync.admin import waiting
from binsync.config.loading import load
from binsync.model.checkpoint import Lease
from binsync.model.lane_id import LaneId
from binsync.sinks.state_store import Record
from tests.agent import documents
from tests.scenes import GATED, INDEX, STRING, fill, rule, truth, write_module


def test_only_a_fault_that_lasts_ends_the_wait(tmp_path, monkeypatch):
    (file := tmp_path / "binsync.yaml").write_text("""
        source: {url: "mysql://binsync@127.0.0.1/shop"}
        sinks: {cache: {redis: "redis://127.0.0.1"}}
        rules: {t: {table: t, to: [{sink: cache, invalidate: "t:{id}"}]}}""")
    waiter = waiting.Waiter(load(file), LaneId("cache"), connect=None, offset=None)

    def gives_up_at(second, is_stopped):
        monkeypatch.setattr(waiting, "time", SimpleNamespace(monotonic=lambda: second))
        lease = Lease(holder="a", machine="", pid=1, renewed_at=0, waiting="a fault", gave_up=is_stopped)
        waiter.record = Record(None, lease)
        return waiter.stays_stopped()

    mended, lasting = [(1, True), (2, False), (600, False)], [(601, True), (610, False), (611, True)]
    assert not any(gives_up_at(*look) for look in [*mended, *lasting])
    assert gives_up_at(616, True)


def test_a_paused_rule_ends_the_wait_only_once_the_other_lanes_are_current(db, agent, opensearch):
    fill(db)
    write_module(agent, "gated", GATED)
    with agent.configure({"keys": rule(STRING), "search": rule(INDEX, transform="gated:shape")}).running():
        agent.call("pause", "keys")
        (gate := agent.file.with_name("gate")).write_text("1")
        db.sql("UPDATE t SET v = 'second'")
        agent.call("wait", "--lane", "cache", status=1)
        late = agent.call("wait", "--timeout", "0", status=1).stderr
        assert "still waiting" in late and "rule `keys` is paused" in late
        gate.unlink()
        assert agent.call("wait", status=1).stderr.startswith("rule `keys` is paused")
        assert documents(opensearch, "t") == truth(db)
