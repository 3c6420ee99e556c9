"""Redis doesn't roll a failed script back, and a stream must still get each entry once."""

import pytest

from binsync.errors import Outage
from binsync.model.batch import Batch
from binsync.model.checkpoint import Checkpoint, Position
from binsync.model.forms import Form
from binsync.sandbox import RedisCluster, RedisServer
from binsync.sinks.protocol import Commit
from binsync.sinks.redis.cluster.topology import slot_of
from tests.sinks.writers import leading

LAST = 2**64 - 1
LETTERS = "binsync:shop:cache:letters"


@pytest.fixture(scope="module", params=["redis-server", "redis-server=6.2", "valkey-server"])
def shared_server(request):
    with RedisServer(package=request.param) as server:
        yield server


@pytest.fixture
def redis(shared_server):
    shared_server.client.flushall()
    allow(shared_server.client)
    return shared_server.client


@pytest.fixture
def sink(shared_server, redis):
    with leading(shared_server.url.replace("//", "//agent:password@")) as sink:
        yield sink


def allow(redis, rights="~* +@all"):
    redis.execute_command("ACL", "SETUSER", "agent", "reset", "on", ">password", *rights.split(" ", 2))


def write(sink, *streams):
    """An insert and a delete for each."""
    batch = Batch()
    for key in streams:
        entries = [(key, op, "shop.t", "", 0, b"null", b"null") for op in ("insert", "delete")]
        batch.events[Form("stream", "t", 100, key)] = entries
    sink.write(batch, Commit(Checkpoint(server="s", position=Position()).encode(), 1, None))


def operations(redis, key):
    return [entry[b"op"].decode() for _, entry in redis.xrange(key)]


@pytest.mark.parametrize(
    "rights",
    ["~binsync:* +@all ~a", "~* +@all -xtrim", "~* +@all -xadd", "~* +@all -hset", "~* +@all -hexists"],
)
def test_a_batch_that_the_acl_stops_is_added_once_when_it_is_let_through(sink, redis, rights):
    redis.config_set("maxmemory-policy", "allkeys-lru")  # A stream that was never made mustn't pass for evicted.
    allow(redis, rights)
    for _ in range(2):
        with pytest.raises(Outage):
            write(sink, "a", "b")
    allow(redis)
    write(sink, "a", "b")
    assert operations(redis, "a") == operations(redis, "b") == ["insert", "delete"]
    assert sink.state.letter_count() == 0


def test_a_right_to_add_to_only_one_stream_stops_the_batch_before_that_one(sink, redis):
    if redis.info()["redis_version"].startswith("6."):
        pytest.skip("selectors came with Redis 7")
    redis.execute_command("ACL", "SETUSER", "agent", "-xadd", "(~a +xadd)")
    with pytest.raises(Outage):
        write(sink, "a", "b")
    allow(redis)
    write(sink, "a", "b")
    assert operations(redis, "a") == operations(redis, "b") == ["insert", "delete"]


@pytest.mark.parametrize("obstacle", ["no right to TYPE", "a string in place of the letters"])
def test_a_dead_letter_that_cannot_be_saved_stops_the_batch_before_any_entry(sink, redis, obstacle):
    redis.set("b", "text")
    allow(redis, "~* +@all -type") if "TYPE" in obstacle else redis.set(LETTERS, "text")
    with pytest.raises(Outage):
        write(sink, "a", "b")
    allow(redis)
    redis.delete(LETTERS)
    write(sink, "a", "b")
    assert operations(redis, "a") == ["insert", "delete"]
    assert [letter.reason for letter in sink.state.letters()] == ["the key holds a string, the wrong type"]


@pytest.mark.parametrize("ids_left", [0, 1])
@pytest.mark.parametrize("order", ["ab", "ba"])
def test_a_stream_that_runs_out_of_ids_is_a_dead_letter_and_resumes_with_a_gap(sink, redis, order, ids_left):
    redis.xadd("b", {"op": "old"}, id=f"{LAST}-{LAST - ids_left}")
    for _ in range(2):
        write(sink, *order)
    assert operations(redis, "a") == ["insert", "delete"] * 2
    assert operations(redis, "b") == ["old", *["insert"] * ids_left]
    (letter,) = sink.state.letters()
    assert (letter.entry, letter.reason) == ("b", "the stream has used its last possible id")
    assert sink.state.load().checkpoint

    redis.delete("b")
    write(sink, *order)
    assert operations(redis, "b") == ["gap", "insert", "delete"]
    assert sink.state.letter_count() == 0


def test_a_part_that_is_sent_again_after_a_slot_has_moved_adds_its_entries_once():
    staying, moving = "b", "f"
    with RedisCluster() as cluster, leading(cluster.url) as sink:
        slot = slot_of(moving.encode())
        source = cluster.owner(slot)
        assert source is cluster.owner(slot_of(staying.encode()))
        write(sink, staying, moving)
        cluster.move_slots([slot], next(each for each in cluster.servers if each is not source))
        write(sink, staying, moving)
        assert operations(cluster.client, staying) == operations(cluster.client, moving) == ["insert", "delete"] * 2
