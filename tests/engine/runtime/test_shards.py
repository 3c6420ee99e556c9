"""Several MySQL servers feed the same sinks, and none touches another's data."""

import os

import pytest

from binsync.fresh import Freshness
from binsync.sandbox import MysqlServer
from tests.agent import documents, keys
from tests.conftest import Database
from tests.engine.oracle import scaled
from tests.faults import Proxy, eventually

RULES = {
    "t": {
        "table": "t",
        "fields": ["id", "word"],
        "to": [
            {"sink": "search", "index": "t", "id": "{_shard}:{id}"},
            {"sink": "cache", "string": "t:{_shard}:{id}"},
            {"sink": "cache", "invalidate": ["page:{id}", "t:*"]},
        ],
    }
}


@pytest.fixture(scope="module")
def second_server():
    with MysqlServer(os.environ.get("BINSYNC_TEST_MYSQL", "8.4")) as server:
        yield server


@pytest.fixture
def shards(db, second_server):
    second_server.sql(f"CREATE DATABASE other_{db.name}")
    both = {"a": db, "B": Database(second_server, f"other_{db.name}")}
    for name, each in both.items():
        each.sql(f"CREATE TABLE t (id INT PRIMARY KEY, word TEXT); INSERT INTO t VALUES (1, '{name}'), (2, '{name}')")
    return both


def source(shards, **urls):
    return {"shards": {name: {"url": urls.get(name, each.url)} for name, each in shards.items()}}


def rows(shards):
    return {
        f"{name}:{id}": {"id": id, "word": word}
        for name, each in shards.items()
        for id, word in each.sql("SELECT * FROM t")
    }


def assert_right(shards, opensearch, redis_server):
    assert documents(opensearch, "t") == documents(opensearch, "t*") == rows(shards)
    assert keys(redis_server) == {f"t:{key}": row for key, row in rows(shards).items()}


def behind(opensearch):
    return {name.split("-")[2]: name for name in opensearch.client.indices.get_alias(name="t")}


def test_one_shards_truncate_resync_and_reindex_leave_the_other_alone(agent, shards, opensearch, redis_server):
    agent.configure(RULES, source=source(shards))
    assert len(agent.json("check")["actions"]) == 6
    with agent.running():
        assert_right(shards, opensearch, redis_server)
        redis_server.client.mset({"page:2": "old", "t:list": "old"})
        shards["a"].sql("TRUNCATE t; INSERT INTO t VALUES (3, 'new')")
        shards["B"].sql("UPDATE t SET word = 'changed' WHERE id = 2")
        agent.call("wait")
        assert_right(shards, opensearch, redis_server)

        redis_server.client.mset({"t:a:9": "{}", "t:B:9": "{}"})
        opensearch.client.delete(index=behind(opensearch)["b"], id="B:1", refresh=True)
        agent.call("resync", "--lane", "a")
        reports = {each["lane"]: each["rules"][0] for each in agent.json("verify", status=1)["lanes"]}
        assert {lane: (each["missing"], each["orphaned"]) for lane, each in reports.items()} == {
            "a/cache": (0, 0),
            "a/search": (0, 0),
            "B/cache": (0, 1),
            "B/search": (1, 0),
        }
        assert [each["lane"] for each in agent.json("explain", "t", "3")["lanes"]] == ["a/cache", "a/search"]
        agent.call("verify", "--repair")
        assert_right(shards, opensearch, redis_server)

        before = behind(opensearch)
        agent.call("reindex", "t")
        assert behind(opensearch).keys() == {"a", "b"} and not {*before.values()} & {*behind(opensearch).values()}
        assert_right(shards, opensearch, redis_server)
        agent.call("reindex", "t", "--rollback", "--lane", "a")
        agent.call("reindex", "t", "--rollback")
        assert behind(opensearch) == before

        opensearch.client.indices.delete(index=before["a"])
        agent.wait()
        assert behind(opensearch)["b"] == before["b"]
        assert_right(shards, opensearch, redis_server)

    agent.configure(RULES, source=source({"a": shards["a"]}))
    agent.call("resync")
    agent.call("reindex", "t")
    assert_right(shards, opensearch, redis_server)
    assert before["b"] in agent.call("verify").stdout


def test_a_shard_that_is_down_holds_no_other_back(agent, shards, opensearch, redis_server):
    with Proxy(shards["a"].server.port) as proxy:
        through_proxy = shards["a"].url.replace(f":{shards['a'].server.port}/", f":{proxy.port}/")
        agent.configure(RULES, source=source(shards, a=through_proxy))
        proxy.cut()
        agent.start()
        shards["B"].sql("INSERT INTO t VALUES (3, 'meanwhile')")
        agent.call("wait", "--lane", "B")
        assert_right({"B": shards["B"]}, opensearch, redis_server)
        with scaled(agent, "binsync.admin.wait_command.GRACE_SECONDS", 20):  # For its one look at each lane.
            assert "a/cache" in agent.call("wait", "--timeout", "0", status=1).stderr
        proxy.heal()
        Freshness(agent.file).wait("cache", timeout=60)
        agent.wait()
        assert_right(shards, opensearch, redis_server)
        assert "--lane SHARD" in agent.call("wait", "--gtid", "0-1-1", status=2).stderr


def test_a_row_that_moves_between_shards_keeps_its_document(agent, shards, opensearch):
    shards["B"].sql("DELETE FROM t")
    rule = RULES["t"] | {"to": [{"sink": "search", "index": "t", "id": "{id}"}]}
    with agent.configure({"t": rule}, source=source(shards)).running():
        shards["B"].sql("INSERT INTO t VALUES (1, 'moved')")
        agent.wait()
        shards["a"].sql("DELETE FROM t WHERE id = 1")
        agent.wait()
        assert documents(opensearch, "t") == {"1": {"id": 1, "word": "moved"}, "2": {"id": 2, "word": "a"}}


def test_shards_replace_an_unsharded_index_only_when_told_to(agent, shards, opensearch):
    rules = {"t": RULES["t"] | {"to": RULES["t"]["to"][:1]}}
    agent.configure({"t": rules["t"] | {"to": [{"sink": "search", "index": "t"}]}}).once()
    assert "--adopt" in agent.configure(rules, source=source(shards)).once(status=1).stderr
    agent.call("resync", "--adopt")
    eventually(lambda: documents(opensearch, "t") == rows(shards))


@pytest.mark.parametrize(
    ("output", "names", "fix"),
    [
        ({"sink": "cache", "string": "t:{id}"}, "ab", "add {_shard}"),
        ({"sink": "cache", "set": "all", "member": "{_shard}:{id}"}, "ab", "add {_shard}"),
        ({"sink": "cache", "hash": "t:{_shard}{id}"}, ["1", "10"], "with a `:` between"),
        ({"sink": "cache", "string": "{word}:{_shard}:{id}"}, "ab", "before all columns"),
        ({"sink": "search", "index": "t"}, "ab", "{_shard}:{id}"),
        ({"sink": "cache", "invalidate": "t:{id}"}, "aA", "rename one"),
        ({"sink": "cache", "invalidate": "t:{id}"}, ["a", "cache"], "rename one"),
    ],
)
def test_a_config_in_which_shards_could_collide_is_refused(agent, shards, output, names, fix):
    sinks = {"cache": {"redis": agent.sinks("cache")}, "search": {"opensearch": agent.sinks("search")}}
    renamed = dict(zip(names, shards.values(), strict=True))
    agent.configure({"t": RULES["t"] | {"to": [output]}}, source=source(renamed), sinks=sinks)
    assert fix in agent.once(status=2).stderr
