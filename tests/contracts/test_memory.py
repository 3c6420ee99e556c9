"""The engine's simulated tests prove something only if their sink and store behave as real ones must."""

import functools
import json

import pytest

from binsync.engine.sink import Sink
from tests.contracts.sinks import ReadBackContract, SinkContract, SweepContract
from tests.contracts.state_stores import StateStoreContract
from tests.memory.script import Script
from tests.memory.sink import Keyspace, MemoryWriter
from tests.memory.state import MemoryState


@pytest.fixture
def documents():
    return {}


@pytest.fixture
def keyspace(documents):
    """A Keyspace serves one lane. These share their documents, so that a sweep could remove another lane's."""

    @functools.cache
    def keyspace(deployment, lane):
        server = Keyspace(Script())
        server.documents = documents
        return server

    return keyspace


class TestSink(SinkContract, SweepContract, ReadBackContract):
    @pytest.fixture
    def open_sink(self, keyspace):
        return lambda *names: Sink(MemoryWriter(keyspace(*names)), MemoryState(keyspace(*names)))

    @pytest.fixture
    def stored(self, documents):
        return lambda _: {key: json.loads(body) for key, body in documents.items()}


class TestStateStore(StateStoreContract):
    @pytest.fixture
    def open_store(self, keyspace):
        return lambda *names: MemoryState(keyspace(*names))
