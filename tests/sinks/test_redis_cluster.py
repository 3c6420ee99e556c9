import contextlib
import signal

import pytest

from binsync.engine.runtime.lease import Candidate
from binsync.errors import BinsyncError
from binsync.model.batch import KEYSPACE, Batch
from binsync.model.checkpoint import Checkpoint, Position
from binsync.sandbox import RedisCluster
from binsync.sandbox.redis_groups import command
from binsync.sinks.protocol import Commit
from binsync.sinks.redis.cluster.topology import slot_of
from binsync.sinks.redis.detection import open_redis
from binsync.sinks.state_store import StateChanged
from tests.agent import kill
from tests.faults import eventually
from tests.sinks.deployments import ROWS, assert_converged, cache_pages, configure, create, read, reconciles, writing

HOME = 16383


@pytest.fixture(scope="module")
def shared_cluster():
    with RedisCluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    for primary in shared_cluster.primaries:
        primary.client.flushall()
    return shared_cluster


def slots(prefix, ids):
    return [slot_of(f"{prefix}:{id}".encode()) for id in ids]


def other_than(cluster, server):
    return next(each for each in cluster.primaries if each is not server)


def detach(replica, primary):
    """The replica keeps what it has, and gets no more."""
    eventually(lambda: replica.client.dbsize() == primary.client.dbsize())
    replica.client.config_set("masteruser", "nobody")
    replica.client.config_set("masterauth", "wrong")
    primary.client.client_kill_filter(_type="replica")


def test_slots_are_those_that_redis_computes(cluster):
    for key in "", "a", "é:1", "a{b}c", "a{}b{c}", "{{a}}", "a}{b", "{a}{b}":
        assert slot_of(key.encode()) == command(cluster.servers[0], "KEYSLOT", key)


def test_a_former_leader_writes_to_no_primary(cluster):
    def lead():
        sink = stack.enter_context(contextlib.closing(open_redis(cluster.url, "shop", "cache")))
        sink.state.claim(sink.state.load(), Candidate().lease())
        return sink

    def write(sink, document):
        batch = Batch()
        batch.writes[KEYSPACE] = {f"t:{id}": document for id in range(ROWS)}
        sink.write(batch, Commit(Checkpoint(server="", position=Position()).encode(), 0, None))

    with contextlib.ExitStack() as stack:
        write(former := lead(), b'{"v":1}')
        write(lead(), b'{"v":2}')
        with pytest.raises(StateChanged):
            write(former, b'{"v":1}')
    assert list(read(cluster.client, "t").values()) == [{"v": 2}] * ROWS


def test_slots_move_under_load_with_no_reconcile_and_an_open_slot_holds_the_checkpoint_back(db, agent, cluster):
    create(db)
    configure(agent, cluster.url)
    with agent.running():
        cache_pages(db, cluster.client)
        with writing(db):
            for slot in [*slots("t", range(40)), *slots("page", range(40))]:
                cluster.move_slots([slot], other_than(cluster, cluster.owner(slot)))

        def change_a_moved_key():
            db.sql("REPLACE t VALUES (50, -1)")
            with pytest.raises(BinsyncError, match="behind"):
                agent.wait(timeout=0.5)

        [slot] = slots("t", [50])
        cluster.move_slots([slot], other_than(cluster, cluster.owner(slot)), change_a_moved_key)
        agent.wait()
        assert_converged(db, cluster.client)
        assert read(cluster.client, "page")
        assert reconciles(agent) == ["first start"]

        with writing(db):
            cluster.move_slots([HOME], other_than(cluster, cluster.owner(HOME)))
            agent.wait()
        agent.wait()
        assert_converged(db, cluster.client)
    agent.call("verify")
    cluster.client.set("t:9999", "{}")
    assert "t:9999" in agent.call("verify", status=1).stdout


def test_a_flushed_primary_is_reconciled_even_while_slots_move_and_no_agent_saw_the_flush(db, agent, cluster):
    create(db)
    configure(agent, cluster.url)
    agent.once()
    cluster.owner(HOME).client.flushall()
    for id in range(1000, 1030):
        cluster.client.set(f"t:{id}", "{}")
    agent.start()
    pause = 0.2
    while not agent.events("reconciled")[1:]:
        for slot in slots("t", range(1000, 1030)):
            cluster.move_slots([slot], other_than(cluster, cluster.owner(slot)))
        with contextlib.suppress(AssertionError):
            eventually(lambda: agent.events("reconciled")[1:], timeout=pause)
        pause *= 1.5  # Each move starts the scan again, and a slow machine needs longer to get through one.
    agent.wait()
    assert_converged(db, cluster.client)
    assert len(set(cluster.client.scan_iter("t:*"))) == ROWS
    assert reconciles(agent)[1] == "a primary lost its state"


def test_a_failover_replays_what_the_replica_lacks_and_one_after_a_resharding_is_reconciled(db, agent):
    create(db)
    with RedisCluster() as cluster:
        seed = cluster.servers[0]
        replica = cluster.add_replica(seed)
        configure(agent, cluster.url.replace("//", f"//127.0.0.1:{cluster.servers[1].port},"))
        process = agent.start()
        agent.wait()
        cache_pages(db, cluster.client)
        detach(replica, seed)
        db.sql("UPDATE t SET v = 1 WHERE id < 200; DELETE FROM t WHERE id BETWEEN 200 AND 250")
        agent.wait()
        with writing(db):
            cluster.fail_over(seed, replica)
        agent.wait()
        assert_converged(db, cluster.client)
        assert reconciles(agent) == ["first start"]

        newcomer = cluster.add_primary()
        cluster.move_slots(slots("t", range(10)), newcomer)
        db.sql("UPDATE t SET v = 2")
        agent.wait()
        assert_converged(db, cluster.client)

        kill(process, signal.SIGTERM)
        process.wait()
        assert set(reconciles(agent)[1:]) == {"a primary has no state"}
        cluster.move_slots(slots("t", range(10)), cluster.servers[1])
        cluster.move_slots(slots("t", range(10, 20)), replica)
        cluster.fail_over(replica, seed)
        agent.once()
        assert_converged(db, cluster.client)
        assert reconciles(agent)[-1] == "a primary failed while slots moved"


def test_several_servers_that_are_no_cluster_are_refused(db, agent, redis_server):
    create(db)
    configure(agent, f"redis://127.0.0.1:{redis_server.port},127.0.0.1:{redis_server.port}")
    assert "is not in a Cluster" in agent.once(status=1).stderr
