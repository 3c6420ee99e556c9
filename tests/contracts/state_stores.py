"""What holds for a lane's state, wherever it is kept. To test a store, derive from StateStoreContract."""

import contextlib
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ClassVar

import pytest

from binsync.engine.sink import Sink
from binsync.errors import Outage
from binsync.model.checkpoint import Request
from binsync.model.lane_id import LaneId
from binsync.sinks.protocol import Opened, Writer, Written
from binsync.sinks.state_store import StateChanged
from tests.contracts.leaders import FAILS, Leader, new_lease

AWKWARD_IDS = [
    "a b",
    "a",
    "A",
    "a ",
    "é€😀",
    "'); DROP TABLE documents; --",
    '"\\',
    "%s%b",
    "*?[",
    "{x}",
    "../_doc",
    "\n\0",
]
OTHERS = [("other", "a"), ("shop", "b")]


def letters(state):
    found = sorted((letter.rule, *letter.key) for letter in state.letters())
    assert state.letter_count() == len(found)
    return found


class StateContract:
    definition: ClassVar[Any] = None  # Of a target, for a sink that has them.

    @pytest.fixture
    def open_sink(self):
        """A function from a deployment's name and a LaneId to a new Sink. Each test finds the servers empty."""
        raise NotImplementedError

    @pytest.fixture
    def connect(self, open_sink):
        with contextlib.ExitStack() as stack:
            yield lambda deployment="shop", shard="a": stack.enter_context(
                contextlib.closing(open_sink(deployment, LaneId("main", shard)))
            )

    @pytest.fixture
    def lead(self, connect):
        return lambda deployment="shop", shard="a": Leader(
            connect(deployment, shard), deployment, LaneId("main", shard), self.definition
        )

    def test_a_lane_that_never_ran_has_no_state(self, connect):
        record, state = connect().load(), connect().state
        assert (record.checkpoint, record.lease, state.requests(), letters(state)) == (None, None, [], [])

    def test_the_checkpoint_and_the_lease_are_saved_without_undoing_each_other(self, lead, connect):
        leader, revisions = lead(), [connect().load().revision]
        leader.write({1: "a"})
        revisions.append(connect().load().revision)
        leader.state.renew(lease := leader.lease.model_copy(update={"waiting": "é", "renewed_at": 2e9}))
        record = connect().load()
        assert (record.checkpoint, record.lease) == (leader.checkpoint, lease)
        assert len({*revisions, record.revision}) == 3

    def test_a_claim_keeps_the_checkpoint_and_shuts_out_the_former_leader(self, lead, connect):
        former, sink, lease = lead(), connect(), new_lease()
        former.write({1: FAILS})
        saved = former.checkpoint.model_copy(deep=True)
        sink.state.claim(sink.load(), lease)
        for attempt in former.save, lambda: former.state.renew(former.lease):
            with pytest.raises(StateChanged):
                attempt()
        with pytest.raises(Outage):
            former.write({1: "a", 2: FAILS})
        record = connect().load()
        assert (record.checkpoint, record.lease, letters(sink.state)) == (saved, lease, [("t", "1")])

    def test_a_claim_on_a_record_that_has_changed_fails(self, lead, connect):
        first, second = connect(), connect()
        empty, leader = first.load(), lead()
        older = second.load()
        leader.write({1: "a"})
        for sink, seen in (first, empty), (second, older):
            with pytest.raises(StateChanged):
                sink.state.claim(seen, new_lease())
        leader.write({1: "b"})
        assert connect().load().lease == leader.lease

    def test_lanes_and_deployments_keep_their_state_apart(self, lead, connect):
        leader = lead()
        leader.write({1: FAILS})
        leader.state.post(request := Request(id="1", action="retry"))
        for names in OTHERS:
            assert connect(*names).load().checkpoint is None
            other = lead(*names)
            assert (other.state.requests(), letters(other.state)) == ([], [])
            other.state.withdraw(request)
            other.state.forget_letters(None, before=10**9)
        leader.write({2: "a"})
        assert (leader.state.requests(), letters(leader.state)) == ([request], [("t", "1")])

    def test_a_request_stays_until_it_is_withdrawn_and_does_not_disturb_the_leader(self, lead, connect):
        early, late = Request(id="1", action="resync", rules=["t"], adopt=True), Request(id="2", action="retry")
        connect().state.post(early)
        leader = lead()
        for _ in range(2):
            connect().state.post(late)
        assert sorted(leader.state.requests(), key=lambda each: each.id) == [early, late]
        for _ in range(2):
            leader.state.withdraw(early)
        leader.save()
        assert connect().state.requests() == [late]

    def test_a_letter_stays_until_its_entry_is_written_or_deleted_even_by_a_later_leader(self, lead, connect):
        leader = lead()
        leader.write(dict.fromkeys([1, 2, 3, *AWKWARD_IDS], FAILS))
        assert letters(connect().state) == sorted(("t", id) for id in ["1", "2", "3", *AWKWARD_IDS])
        leader.write({1: "good", 3: FAILS})
        lead().write(dict.fromkeys([2, *AWKWARD_IDS]))
        (letter,) = connect().state.letters()
        assert (letter.entry, letter.target, letter.reason) == (leader.address("t", 3), leader.target, "bad")
        assert letter.clock == leader.checkpoint.clock and letter.at > 0

    def test_letters_are_forgotten_by_rule_and_clock(self, lead, connect):
        leader = lead()
        leader.write(dict.fromkeys(range(1, 1200), FAILS))
        leader.write({1: FAILS}, rule="u")
        leader.write({0: FAILS})
        clock = leader.checkpoint.clock
        leader.state.forget_letters([], before=clock + 1)
        assert leader.state.letter_count() == 1201
        leader.state.forget_letters(["t"], before=clock)
        assert letters(connect().state) == [("t", "0"), ("u", "1")]
        leader.state.forget_letters(None, before=clock + 1)
        assert letters(lead().state) == []


class Discarding(Writer):
    name, in_flight, failure = "nowhere", 2, None

    def open(self, owned, checkpoint):
        return Opened()

    def write(self, batch, commit):
        if self.failure:
            raise self.failure
        return Written()

    def close(self):
        pass


class StateStoreContract(StateContract):
    definition: ClassVar[Any] = {}

    @pytest.fixture
    def open_store(self):
        """A function from a deployment's name and a LaneId to a new StateStore."""
        raise NotImplementedError

    @pytest.fixture
    def open_sink(self, open_store):
        return lambda deployment, lane: Sink(Discarding(), open_store(deployment, lane))

    def test_no_checkpoint_is_saved_for_a_batch_that_failed_nor_for_one_after_it(self, lead, connect):
        leader, earlier = lead(), Future()
        saved = connect().load().checkpoint
        with ThreadPoolExecutor() as pool:
            later = pool.submit(leader.sink.write, leader.batch({2: "b"}), leader.commit(earlier))
            earlier.set_exception(Outage("down"))
        assert isinstance(later.exception(), Outage)
        leader.sink.writer.failure = Outage("down")
        with pytest.raises(Outage):
            leader.write({1: "a"})
        assert connect().load().checkpoint == saved

    def test_one_id_in_two_targets_has_two_letters(self, lead):
        leader = lead()
        for leader.target in "first", "second":
            leader.write({1: FAILS})
        leader.write({1: "good"})
        assert [letter.target for letter in leader.state.letters()] == ["first"]
