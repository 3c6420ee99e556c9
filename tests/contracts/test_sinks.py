import importlib
from typing import ClassVar

import pytest

from binsync.engine.sink import Sink, open_sink
from binsync.sinks.opensearch.index_definition import STAMP_MAPPING
from tests.agent import documents, keys, parse
from tests.contracts.leaders import config_with, new_lease
from tests.contracts.sinks import ReadBackContract, SinkContract, SweepContract
from tests.contracts.test_state_stores import stores_in
from tests.sinks.test_example_sink import EXAMPLE, collection

INDEX = {"settings": {}, "mappings": {"dynamic": False, "properties": {"_binsync": STAMP_MAPPING}}}


def sinks_in(main, store=None):
    sinks = {"main": main | {"state": "store"}, "store": store} if store else {"main": main}
    return lambda deployment, lane: open_sink(config_with(sinks, deployment), lane)


def read(client):
    """One key at a time, as a Cluster refuses an MGET across slots."""
    return [(key.decode(), parse(client.get(key))) for key in client.keys("*") if not key.startswith(b"binsync:")]


class TestRedis(SinkContract, SweepContract, ReadBackContract):
    @pytest.fixture
    def open_sink(self, redis_server):
        return sinks_in({"redis": redis_server.url})

    @pytest.fixture
    def stored(self, redis_server):
        return lambda _: keys(redis_server)


class TestRedisWithStateInRedis(TestRedis):
    @pytest.fixture
    def open_sink(self, redis_server, other_redis):
        return sinks_in({"redis": redis_server.url}, {"redis": other_redis.url})


class TestRedisWithStateInOpenSearch(TestRedis):
    @pytest.fixture
    def open_sink(self, redis_server, opensearch):
        return sinks_in({"redis": redis_server.url}, {"opensearch": opensearch.url})


class TestRedisCluster(SinkContract, SweepContract, ReadBackContract):
    @pytest.fixture
    def open_sink(self, cluster):
        return sinks_in({"redis": cluster.url})

    @pytest.fixture
    def stored(self, cluster):
        return lambda _: {key: value for primary in cluster.primaries for key, value in read(primary.client)}


class TestRedisClusterWithStateInRedis(TestRedisCluster):
    @pytest.fixture
    def open_sink(self, cluster, redis_server):
        return sinks_in({"redis": cluster.url}, {"redis": redis_server.url})


class TestOpenSearch(SinkContract, SweepContract, ReadBackContract):
    definition = INDEX

    @pytest.fixture
    def open_sink(self, opensearch):
        return sinks_in({"opensearch": opensearch.url})

    @pytest.fixture
    def stored(self, opensearch):
        return lambda target: documents(opensearch, target)


class TestOpenSearchWithStateInRedis(TestOpenSearch):
    @pytest.fixture
    def open_sink(self, opensearch, redis_server):
        return sinks_in({"opensearch": opensearch.url}, {"redis": redis_server.url})

    def test_a_claim_alone_does_not_make_another_cluster_pass_for_ours(self, lead, connect, opensearch):
        leader, sink = lead(), connect()
        leader.checkpoint.sink_identity = "another cluster"
        leader.save()
        opensearch.client.indices.delete(index="*", expand_wildcards="all")
        sink.state.claim(sink.load(), new_lease())
        assert connect().load().is_unproven


class TestExample(SinkContract, SweepContract):
    definition: ClassVar = {}

    @pytest.fixture
    def open_sink(self, redis_server, tmp_path, monkeypatch):
        monkeypatch.syspath_prepend(EXAMPLE)
        writer, store = importlib.import_module("binsync_sqlite").SqliteWriter, stores_in({"redis": redis_server.url})
        return lambda deployment, lane: Sink(writer(tmp_path / "file.db", deployment, lane), store(deployment, lane))

    @pytest.fixture
    def stored(self, tmp_path):
        return lambda target: collection(tmp_path / "file.db", target)
