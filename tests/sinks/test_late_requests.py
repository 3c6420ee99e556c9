"""A proxy gives up on a request, and delivers it after the server has forgotten the deletes since."""

from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event

import pytest

from binsync.sinks.opensearch.client import SearchError
from binsync.sinks.state_store import StateChanged
from tests.agent import documents
from tests.faults import SearchProxy, eventually
from tests.sinks.writers import Writer

OLD, NEW, BAD = {"v": "old"}, {"v": "new"}, {"v": "x" * 40_000}
FORGETFUL = {"index.gc_deletes": "0s"}


@pytest.fixture
def proxy(opensearch):
    with SearchProxy(opensearch.port) as proxy:
        yield proxy


def deliver_late(proxy, opensearch):
    """An unconditional create has version 1 only once the server has forgotten the delete before it."""

    def is_forgotten():
        return opensearch.client.index(index="t", id="probe", body=OLD, op_type="create")["_version"] == 1

    def remove_probe():
        return opensearch.client.delete(index="t", id="probe", ignore=404)

    opensearch.client.index(index="t", id="probe", body=OLD)
    eventually(lambda: remove_probe() and opensearch.client.indices.refresh(index="t") and is_forgotten())
    remove_probe()
    proxy.deliver_held()
    opensearch.client.indices.refresh(index="*", expand_wildcards="all")


def write_aliases(opensearch):
    (entry,) = opensearch.client.indices.get_alias(index="t").values()
    return entry["aliases"].keys() - {"t"}


@pytest.mark.parametrize("status", [None, 502, 503, 504])
def test_a_late_write_revives_no_document(opensearch, proxy, status):
    writer = Writer(proxy.url, settings=FORGETFUL)
    proxy.hold_back(b'"old"', status)
    writer.write({"1": OLD, "2": OLD})
    writer.write({"1": None})
    deliver_late(proxy, opensearch)
    assert documents(opensearch, "t") == {"2": OLD}
    assert len(write_aliases(opensearch)) == 1


def test_a_late_write_that_overruled_another_writer_revives_no_document(opensearch, proxy):
    writer = Writer(proxy.url)
    opensearch.client.delete(index="t", id="1", version=99, version_type="external", ignore=404)
    proxy.hold_back(b'"create"')
    writer.write({"1": OLD})
    writer.write({"1": None})
    proxy.deliver_held()
    assert not opensearch.client.exists(index="t", id="1")


def test_a_write_that_timed_out_revives_no_document_after_the_lane_has_resumed(opensearch, proxy):
    writer = Writer(proxy.url, settings=FORGETFUL)
    proxy.hold_back(b'"old"', 408)
    with pytest.raises(SearchError):
        writer.write({"1": OLD})
    Writer(proxy.url).write({"1": None}, clock=2)
    deliver_late(proxy, opensearch)
    assert documents(opensearch, "t") == {}


@pytest.mark.parametrize(("version", "marker"), [(1, b'"delete"'), (99, b'"if_seq_no"')])
def test_a_late_delete_removes_no_later_document(opensearch, proxy, version, marker):
    writer = Writer(proxy.url)
    opensearch.client.index(index="t", id="1", body=OLD, version=version, version_type="external")
    proxy.hold_back(marker)
    writer.write({"1": None})
    writer.write({"1": NEW})
    proxy.deliver_held()
    assert opensearch.client.get(index="t", id="1")["_source"]["v"] == "new"


@pytest.mark.parametrize("new_leader", [False, True])
@pytest.mark.parametrize("rows", [[NEW, BAD, NEW], [BAD, NEW, BAD]], ids=["filed", "cleared"])
def test_a_late_request_neither_revives_nor_clears_a_dead_letter(opensearch, proxy, rows, new_leader):
    writer = Writer(proxy.url)
    writer.write({"1": rows[0]})
    letter_id = writer.sink.state._letter_id(("t", "1"))
    proxy.hold_back(letter_id, 408 if new_leader else 504)
    if new_leader:
        with pytest.raises(SearchError):
            writer.write({"1": rows[1]})
        writer = Writer(proxy.url)
    else:
        writer.write({"1": rows[1]})
    writer.write({"1": rows[2]}, clock=9)
    proxy.deliver_held()
    opensearch.client.indices.refresh(index=writer.sink.state.alias)
    assert list(writer.letters()) == (["1"] if rows[2] is BAD else [])


def test_a_batch_whose_alias_is_retired_under_it_goes_on_through_the_next(opensearch):
    arrived, retired = Event(), Future()

    class Slow(SearchProxy):
        def answer(self, method, target, headers, body):
            if b'"new"' in body:
                arrived.set()
                retired.result(60)
            return super().answer(method, target, headers, body)

    with Slow(opensearch.port) as proxy, ThreadPoolExecutor() as pool:
        writer = Writer(proxy.url)
        before = write_aliases(opensearch)
        later = pool.submit(writer.write, {"2": NEW}, 2, retired)
        arrived.wait()
        proxy.hold_back(b'"old"')
        writer.write({"1": OLD}, clock=1)
        retired.set_result(None)
        later.result()
    assert documents(opensearch, "t") == {"1": OLD, "2": NEW} and before.isdisjoint(write_aliases(opensearch))


def test_a_former_leader_gets_no_new_alias_to_write_through(opensearch, proxy):
    former = Writer(proxy.url)
    (index,) = former.checkpoint.indices["t"].identities
    aliases = former.sink.state.aliases
    aliases.doubt(index, aliases.current[index])
    Writer(opensearch.url)
    with pytest.raises(StateChanged):
        aliases.retire_doubted()
    with pytest.raises(SearchError):
        former.write({"1": OLD})
    assert not opensearch.client.exists(index="t", id="1")
