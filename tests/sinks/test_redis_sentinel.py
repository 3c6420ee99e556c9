import pytest

from binsync.config.faults import Fault
from binsync.sandbox import SentinelGroup
from binsync.sinks.redis.address import redis_address, redis_url
from tests.faults import eventually
from tests.sinks.deployments import assert_converged, cache_pages, configure, create, reconciles, set_patience, writing


@pytest.fixture
def group():
    with SentinelGroup() as group:
        set_patience(group, (60, 60))  # So that a stall starts no failover of its own.
        yield group


def test_a_lane_follows_each_failover_and_replays_what_the_promoted_replica_lacks(db, agent, group):
    create(db)
    configure(agent, group.url)
    with agent.running():
        old, new = group.primary, group.replica
        cache_pages(db, old.client)
        eventually(lambda: new.client.exists("page:299"))
        eventually(lambda: all(each.client.sentinel_slaves(group.service) for each in group.sentinels))
        # The replica misses a write, and the lane is idle when it is promoted. The old primary stays up.
        new.client.config_set("masteruser", "nobody")
        new.client.config_set("masterauth", "wrong")
        old.client.client_kill_filter(_type="replica")
        db.sql("UPDATE t SET v = 1; DELETE FROM t WHERE id = 7")
        agent.wait()
        assert new.client.exists("page:1", "t:7") == 2
        group.fail_over()
        eventually(lambda: not new.client.exists("page:1", "t:7"))
        agent.wait()
        assert_converged(db, new.client)

        old.client.replicaof("127.0.0.1", new.port)
        eventually(lambda: old.client.info("replication")["master_link_status"] == "up")
        set_patience(group, (1, 2.5))  # Unequal, so that no vote is split.
        with writing(db):
            group.fail_over(kill=True)
            group.sentinels[0].kill()
        agent.wait()
        assert_converged(db, old.client)

        group.sentinels[1].kill()
        db.sql("REPLACE t VALUES (7, 7)")
        eventually(lambda: old.client.get("t:7") == b'{"id":7,"v":7}')
        assert "none answers" in agent.call("status", status=1).stdout
    assert reconciles(agent) == ["first start"]


def test_a_url_lists_sentinels_and_keeps_the_two_logins_apart():
    address = redis_address("rediss+sentinel://app:p%2C,w@a,[::1]:5/my%20cache/2?sentinel_password=s%26")
    assert (address.nodes, address.service) == ([("a", 26379), ("::1", 5)], "my cache")
    assert address.url_of(("::1", 7)) == "rediss://app:p%2C,w@[::1]:7/2?"
    assert address.sentinel_password == "s&"
    assert "p%2C" not in repr(address)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis+sentinel://a,b", "doesn't name the service"),
        ("redis+sentinel://a,/cache", "malformed"),
        ("redis+sentinel://a,b:x/cache", "malformed"),
        ("redis+sentinel://a/cache/zero", "number of a Redis database"),
        ("redis://a?sentinel_password=x", "unknown parameter"),
        ("sentinel://a/cache", "must start with"),
        ("cache", "must start with"),
        ("rediss://a?ssl-ca=missing.pem", "no file"),
    ],
)
def test_a_faulty_url_is_refused_with_its_cause(url, cause):
    with pytest.raises(Fault) as raised:
        redis_url(url)
    assert cause in raised.value.cause
