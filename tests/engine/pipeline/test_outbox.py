"""When a full batch may grow while its sink is busy."""

from types import SimpleNamespace

import pytest

from binsync.engine.pipeline.outbox import BATCH_BYTES, GROWTH, MOST_GROWN, Outbox
from binsync.model.batch import Lookup
from binsync.model.schema import TableName
from binsync.source.protocol import Traits

USUAL = 10


def filled_outbox(entries=USUAL, size=0, joined=0, in_flight=1, atomic=True, repeats_order=True, usual=USUAL):
    source = SimpleNamespace(traits=Traits(repeats_order=repeats_order))
    active = SimpleNamespace(checkpoint=None, plan=SimpleNamespace(as_of=None), source=source)
    sink = SimpleNamespace(writer=SimpleNamespace(in_flight=in_flight, batch_entries=usual), atomic=atomic)
    outbox = Outbox(active, None, None, None, SimpleNamespace(sink=sink, activity=SimpleNamespace(counters=None)))
    outbox.batch.stale.update(map(str, range(entries)))
    outbox.batch.dirty[Lookup("r", TableName("shop", "t"), "")].update((str(key),) for key in range(joined))
    outbox.note_change(size)
    return outbox


@pytest.mark.parametrize(
    "facts",
    [{}, {"entries": GROWTH * USUAL - 1}, {"size": BATCH_BYTES}, {"atomic": False}, {"repeats_order": False}],
    ids=str,
)
def test_a_batch_grows_for_a_sink_that_takes_one_at_a_time(facts):
    assert filled_outbox(**facts).may_grow()


@pytest.mark.parametrize(
    "facts",
    [
        {"entries": GROWTH * USUAL},
        {"entries": MOST_GROWN, "usual": MOST_GROWN - 1},
        {"size": 2 * BATCH_BYTES},
        {"joined": 1},
    ],
    ids=str,
)
def test_its_memory_stays_bounded(facts):
    assert not filled_outbox(**facts).may_grow()


@pytest.mark.parametrize("facts", [{"in_flight": 3}, {"atomic": False, "repeats_order": False}], ids=str)
def test_no_more_is_in_flight_than_the_next_leader_overtakes(facts):
    assert not filled_outbox(**facts).may_grow()
