"""What holds for every sink. To test one, derive from SinkContract, and from the contract of each capability."""

import contextlib
import json
from dataclasses import replace

import pytest

from binsync.errors import Outage
from binsync.sinks.capabilities import ReadsBack, Sweeps
from tests.contracts.leaders import FAILS, RULES
from tests.contracts.state_stores import AWKWARD_IDS, OTHERS, StateContract

MANY = 2500  # More than one page.


class SinkContract(StateContract):
    @pytest.fixture
    def stored(self):
        """A function from a target to its documents by address, parsed. It doesn't go through the writer."""
        raise NotImplementedError

    @pytest.fixture
    def held(self, stored):
        def held(leader, rule="t"):
            leader.sink.publish(leader.checkpoint)
            prefix, found = leader.address(rule, ""), stored(leader.target)
            return {at.removeprefix(prefix): each["v"] for at, each in found.items() if at.startswith(prefix)}

        return held

    def test_each_capability_is_tested(self, connect):
        writer = connect().writer
        assert isinstance(writer, Sweeps) == isinstance(self, SweepContract)
        assert isinstance(writer, ReadsBack) == isinstance(self, ReadBackContract)

    def test_an_entry_is_written_replaced_and_deleted_and_one_that_fails_is_not_left_stale(self, lead, held):
        leader = lead()
        leader.write(dict.fromkeys("1234", "old"))
        written = leader.write({1: "new", 2: None, 3: FAILS, 5: None})
        assert held(leader) == {"1": "new", "4": "old"}
        assert not written.letters and not written.is_full

    def test_a_batch_that_was_staged_before_the_last_write_arrives_whole(self, lead, held):
        leader, rows = lead(), {str(id): "new" for id in range(MANY)}
        batch = leader.batch(rows | {"gone": None})
        staged = leader.sink.writer.stage(batch, leader.checkpoint.clock + 2)
        leader.write({"0": "old", "gone": "old"})
        leader.sink.write(batch, replace(leader.commit(), staged=staged))
        assert held(leader) == rows

    def test_a_replay_that_is_cut_differently_is_harmless(self, lead, held):
        first = lead()
        start = first.checkpoint.clock
        for rows in {1: "a", 2: "a"}, {1: "b", 2: None}, {2: "c", 3: "c"}, {3: None}:
            first.write(rows)
        second = lead()
        assert not second.opened.untrusted
        second.checkpoint.clock = start
        second.write({1: "a", 2: "a"})
        second.checkpoint.clock = start + 3
        second.write({1: "b", 2: "c", 3: None})
        assert held(second) == {"1": "b", "2": "c"}

    def test_awkward_ids_and_large_documents_arrive_as_they_are(self, lead, held):
        leader, rows = lead(), {id: f"<{id}>" for id in AWKWARD_IDS} | {"large": "é" * 1_000_000}
        leader.write(rows)
        assert held(leader) == rows
        leader.write(dict.fromkeys(AWKWARD_IDS[1:]))
        assert held(leader).keys() == {AWKWARD_IDS[0], "large"}

    def test_a_former_leader_changes_no_entry(self, lead, held):
        former, leader = lead(), lead()
        leader.write({1: "new", 2: "new"})
        with pytest.raises(Outage):
            former.write({1: "old", 2: None, 3: "old"})
        assert held(leader) == {"1": "new", "2": "new"}

    def test_a_former_leader_cannot_get_back_in_by_opening_the_sink_again(self, lead, held):
        former, leader = lead(), lead()
        leader.write({1: "new"})
        with pytest.raises(Outage):
            former.open()
            former.write({1: "old", 2: "old"})
        assert held(leader) == {"1": "new"}

    def test_a_sound_sink_reports_no_damage(self, lead, connect):
        leader = lead()
        leader.write({1: "a"})
        assert not leader.open().untrusted
        assert leader.sink.checks.damage(leader.checkpoint) == connect().checks.damage(leader.checkpoint) == ""


class SweepContract:
    def test_a_sweep_removes_exactly_what_its_job_did_not_write(self, lead, held):
        leader, others = lead(), [lead(*names) for names in OTHERS]
        for each in leader, *others:
            each.write(dict.fromkeys(["1", "2", *AWKWARD_IDS], "old"))
        leader.write({1: "old"}, rule="u")
        leader.begin_reconcile("t")
        leader.finish("prepare")
        leader.write({1: "old", 3: "new"})
        leader.finish("sweep")
        assert (held(leader), held(leader, "u")) == ({"1": "old", "3": "new"}, {"1": "old"})
        assert [len(held(each)) for each in others] == [2 + len(AWKWARD_IDS)] * 2
        assert not leader.checkpoint.due

    def test_a_sweep_removes_what_was_written_under_a_clock_that_ran_ahead(self, lead, held):
        leader = lead()
        leader.checkpoint.epoch = 10**9  # As before the state was lost.
        leader.write({1: "old", 2: "old"})
        leader.begin_reconcile("t")
        leader.finish("prepare")
        leader.write({1: "new"})
        leader.finish("sweep")
        assert held(leader) == {"1": "new"}

    def test_a_new_leader_goes_on_with_a_sweep_from_its_saved_place(self, lead, held):
        leader = lead()
        leader.write(dict.fromkeys(range(MANY), "old"))
        leader.begin_reconcile("t")
        if not leader.step("prepare"):
            (leader := lead()).finish("prepare")
        leader.write({1: "new"})
        if not (leader := lead()).step("sweep"):
            (leader := lead()).finish("sweep")
        assert held(leader) == {"1": "new"} and not leader.checkpoint.due

    def test_a_former_leaders_sweep_removes_nothing_that_was_written_since(self, lead, held):
        former = lead()
        former.write({1: "old"})
        former.begin_reconcile("t")
        former.finish("prepare")
        (leader := lead()).write({1: "new"})
        with contextlib.suppress(Outage):
            former.finish("sweep")
        assert held(leader) == {"1": "new"}


class ReadBackContract:
    def test_what_is_read_back_is_what_was_written(self, lead, connect):
        leader = lead()
        leader.write(dict.fromkeys([1, 2, *AWKWARD_IDS], "a"))
        contents, target = connect().writer.contents(leader.owned, RULES, []), leader.target
        right, stale, missing = (leader.address("t", id) for id in (1, 2, 3))
        assert json.loads(contents.read(target, right))["v"] == "a" and contents.read(target, missing) is None
        assert sorted(contents.present(target, [right, stale, missing])) == [right, stale]
        rows = dict.fromkeys([1, 3, *AWKWARD_IDS], "a") | {2: "b"}
        found = contents.compare(target, leader.batch(rows).writes[target])
        assert {at: (each.kind, each.fields) for at, each in found.items()} == {
            stale: ("stale", ("v",)),
            missing: ("missing", ()),
        }

    def test_a_rules_entries_are_listed_without_those_of_other_rules_and_lanes(self, lead, connect):
        leader, ids = lead(), [*range(MANY), *AWKWARD_IDS]
        leader.write(dict.fromkeys(ids, "a"))
        leader.write({1: "a"}, rule="u")
        for names in OTHERS:
            (other := lead(*names)).write({"theirs": "a"})
            other.sink.publish(other.checkpoint)
        leader.sink.publish(leader.checkpoint)
        contents = connect().writer.contents(leader.owned, RULES, [])

        def listed(sample):
            return {(rule, target, at) for rule, target, page in contents.entries(["t"], sample) for at in page}

        assert listed(None) == {("t", leader.target, leader.address("t", id)) for id in ids}
        assert 10 <= len(some := listed(50)) < MANY and some <= listed(None)
        assert contents.count("t") == len(ids)
