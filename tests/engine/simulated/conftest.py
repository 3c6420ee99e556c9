import pytest

from tests.engine.simulated.world import World


def started(world):
    world.run()
    world.browse()
    return world


@pytest.fixture
def new_world(monkeypatch):
    """Two brands and six items, each with a cached page. No lane has run."""
    return World(monkeypatch)


@pytest.fixture
def world(new_world):
    return started(new_world)


@pytest.fixture
def large_world(monkeypatch):
    """With enough items for the safeguards to act."""
    world = World(monkeypatch, items=120)
    world.sink.batch_entries = 1000
    return started(world)
