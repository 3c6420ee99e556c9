import pytest

from binsync.engine.jobs.job_queue import JobQueue
from binsync.errors import Outage
from binsync.model.batch import KEYSPACE, Batch
from binsync.model.checkpoint import Checkpoint, Lease, Position
from binsync.model.jobs import Cause, Reconcile
from binsync.sandbox import RedisServer
from binsync.sinks.protocol import Commit, OwnedKeys
from binsync.sinks.redis.client import Client
from binsync.sinks.redis.sink import Redis
from binsync.sinks.state_store import StateChanged
from tests.agent import keys
from tests.scenes import STRING, assert_keys_are_right, fill, rule

LEAST_COMMANDS = (
    "+info +select +scan +eval +evalsha +mset +unlink +exists +hget +hmget +hset +hdel +hvals +hlen +hscan"
    " +sadd +srem +spop +time +zrangebyscore +zcard"
)


def leader(url):
    sink = Redis(url, "shop", "cache")
    sink.state.claim(sink.state.load(), Lease(holder="h", machine="", pid=1, renewed_at=0))
    return sink


def write(sink, writes):
    batch = Batch()
    batch.writes[KEYSPACE].update(writes)
    sink.write(batch, Commit(Checkpoint(server="s", position=Position()).encode(), 1, None))


@pytest.fixture
def limited_url(redis_server):
    rights = f"reset on >hunter2 ~binsync:* ~t:* {LEAST_COMMANDS}".split()
    redis_server.client.execute_command("ACL", "SETUSER", "limited", *rights)
    yield redis_server.url.replace("//", "//limited:hunter2@")
    redis_server.client.execute_command("ACL", "DELUSER", "limited")


def test_a_former_leader_writes_nothing(redis_server):
    former, _ = leader(redis_server.url), leader(redis_server.url)
    with pytest.raises(StateChanged):
        write(former, {"t:1": b"{}"})
    assert keys(redis_server) == {}


def test_a_batch_may_be_larger_than_luas_stack(redis_server):
    sink = leader(redis_server.url)
    write(sink, {f"t:{id}": b"{}" for id in range(9001)})
    write(sink, {f"t:{id}": None for id in range(9000)})
    assert keys(redis_server) == {"t:9000": {}}


def test_the_least_acl_serves_every_command(db, agent, redis_server, limited_url):
    fill(db)
    redis_server.client.set("t:9", "{}")
    agent.configure({"t": rule(STRING)}, sinks={"cache": {"redis": limited_url}})
    agent.call("resync", "--adopt")
    assert_keys_are_right(db, redis_server)
    assert agent.json("status")["lanes"][0]["dead_letters"] == 0


def test_errors_quote_neither_a_key_nor_a_password(limited_url):
    with pytest.raises(Outage, match="widen its ACL") as denied:
        write(leader(limited_url), {"other:SECRET": b"{}"})
    with RedisServer(["--rename-command", "AUTH", ""]) as server, pytest.raises(Outage, match="unknown") as unknown:
        Client(server.url.replace("//", "//:SECRET@")).call("PING")
    assert "SECRET" not in f"{denied.value} {unknown.value}"


def test_a_scan_that_spans_a_restart_begins_again():
    with RedisServer() as server:
        server.client.mset({f"t:{id}": "{}" for id in range(5000)})
        sink, owned = leader(server.url), {"t": OwnedKeys(mirrored=["t:[0-9]+"])}
        job = Reconcile(causes={"t": Cause(serial=1, reason="")}, epoch=1)
        checkpoint = Checkpoint(server="s", position=Position())
        sink.open(owned, checkpoint)
        assert not any(JobQueue(checkpoint).note_step(job, sink.prepare(job, owned, checkpoint)) for _ in range(2))
        server.stop()
        server.start()
        while not JobQueue(checkpoint).note_step(job, sink.prepare(job, owned, checkpoint)):
            pass
        while not JobQueue(checkpoint).note_step(job, sink.sweep(job, owned, checkpoint)):
            pass
        assert keys(server) == {} and not checkpoint.due


def test_a_row_cannot_name_binsyncs_own_keys(db, agent, redis_server):
    db.sql("CREATE TABLE t (id VARCHAR(50) PRIMARY KEY); CREATE TABLE u LIKE t")
    outputs = {"t": {"sink": "cache", "string": "{id}"}, "u": {"sink": "cache", "invalidate": "bin{id}"}}
    agent.configure({name: rule(output, table=name) for name, output in outputs.items()})
    with agent.running():
        db.sql("INSERT INTO t VALUES ('binsync:shop:cache:state'), ('a')")
        agent.wait()
        db.sql("INSERT INTO u VALUES ('sync:shop:cache:letters')")
        agent.wait()
    assert keys(redis_server) == {"a": {"id": "a"}}
    assert [letter["key"] for letter in agent.json("dlq", "list")] == [["binsync:shop:cache:state"]]
