"""Faults and races at the worst moment."""

import pytest

from binsync.model.job_requests import Scope
from binsync.model.jobs import CauseKind
from tests.engine.simulated.world import Cost, World, pages
from tests.memory.script import Crash, Point, outage


@pytest.mark.parametrize("point", [Point.LOG_READ, Point.BEFORE_WRITE, Point.AFTER_WRITE], ids=lambda each: each.name)
def test_an_outage_loses_no_change_and_costs_no_copy(world, point):
    world.db.put("item", 1, price=10)
    world.db.delete("item", 2)
    world.script.at(point, outage, outage)
    assert world.run() == Cost(0, pages("item", 1, 2))
    world.assert_right()


@pytest.mark.parametrize("point", [Point.BEFORE_WRITE, Point.AFTER_WRITE], ids=lambda each: each.name)
def test_a_crash_loses_no_change_and_costs_no_copy(world, point):
    world.db.put("item", 1, price=10)
    world.script.at(point, world.sink.crash)
    with pytest.raises(Crash):
        world.run()
    cost = world.run()
    assert (cost.rows_read, cost.repairs) == (0, {})
    world.assert_right()


def test_a_copy_goes_on_where_a_crash_left_it(new_world):
    def crash_once_six_rows_are_saved(point):
        if point is Point.AFTER_SAVE and len(new_world.sink.documents) == 6:
            new_world.script.always = lambda point: None
            new_world.sink.crash()

    new_world.script.always = crash_once_six_rows_are_saved
    with pytest.raises(Crash):
        new_world.run()
    assert new_world.run() == Cost(2)
    new_world.assert_right()


@pytest.mark.parametrize("has_lease_ended", [True, False])
def test_a_write_beyond_the_checkpoint_is_taken_back_if_a_failover_loses_it(world, has_lease_ended):
    world.db.put("item", 7, brand_id=1, price=7)
    world.script.at(Point.AFTER_WRITE, world.sink.crash)
    with pytest.raises(Crash):
        world.run()
    assert "item:7" in world.documents()
    world.db.fail_over(losing=1)
    if has_lease_ended:
        world.end_lease()
    assert world.run().repairs.get("item") == (CauseKind.SOURCE_CHANGED, Scope.EVERYTHING)
    world.assert_right()


@pytest.mark.parametrize("seed", range(4))
def test_rows_that_change_while_their_chunk_is_held_keep_the_change(monkeypatch, seed):
    world = World(monkeypatch, seed)
    del world.rules["brand"]
    world.sink.cache.clear()

    def change_the_chunk():
        world.db.delete("item", 1)
        for price in range(10, 40):
            world.db.put("item", 2 + price % 3, price=price)
        # These fill further batches, so that the chunk is released after the changes above have gone out.
        for key in range(10, 70):
            world.db.put("item", key, brand_id=1, price=key)

    world.script.at(Point.TABLE_READ, change_the_chunk)
    world.run()
    world.assert_right()


def test_a_chunk_that_is_ahead_of_the_stream_is_not_written_if_a_failover_loses_what_it_saw(new_world):
    world = new_world
    del world.rules["brand"]
    world.sink.cache.clear()

    def get_ahead_before_the_copy(point):
        if world.sink.repairs:
            world.script.always = lambda point: None
            for key in range(200):
                world.db.put("audit", key, name="a backlog")
            world.db.put("item", 1, price=99)

    world.script.always = get_ahead_before_the_copy
    world.script.at(Point.TABLE_READ, lambda: world.script.at(Point.LOG_READ, lambda: world.db.fail_over(losing=1)))
    world.run()
    world.assert_right()


def test_a_repair_does_not_let_a_replay_put_older_values_over_newer(world):
    world.sink.batch_entries = 1000
    for price in range(10, 200):
        world.db.put("item", 1, price=price)
    world.script.at(Point.AFTER_WRITE, world.sink.crash)
    with pytest.raises(Crash):
        world.run()
    world.sink.batch_entries, prices = 1, []
    world.script.always = lambda point: prices.append(world.documents()["item:1"]["price"])
    world.run("resync")
    assert prices == sorted(prices)
    world.assert_right()


def test_a_key_is_deleted_only_once_a_read_sees_the_change(world):
    def commit_slowly():
        with world.db.transaction(is_visible=False):
            world.db.put("item", 2, price=20)

    world.db.put("item", 1, price=10)
    world.script.at(Point.LOG_READ, commit_slowly)
    world.script.always = lambda point: world.browse()
    world.run()
    world.db.visible = world.db.log[-1]
    world.run()
    world.assert_right()


def test_batches_that_overtake_each_other_leave_the_newest_values(world):
    world.sink.in_flight, world.sink.batch_entries = 4, 1
    for price in range(300):
        world.db.put("item", 1 + price // 50, price=price)
    assert world.run().rows_read == 0
    world.assert_right()


def test_a_batch_that_overtakes_a_failing_one_does_not_move_the_checkpoint_past_it(world):
    world.sink.in_flight = 4
    for key in range(10, 400):
        world.db.put("item", key, brand_id=1, price=key)
    world.script.at(Point.BEFORE_WRITE, *[None, outage] * 8)
    assert world.run().repairs == {}
    world.assert_right()


def test_a_former_leader_takes_back_nothing_that_its_successor_wrote(world):
    def stall_until_another_has_led():
        world.db.put("item", 1, price=20)
        world.db.put("item", 2, price=20)
        world.run()
        assert world.documents()["item:1"]["price"] == 20
        world.browse()

    world.db.put("item", 1, price=10)
    world.script.at(Point.BEFORE_WRITE, stall_until_another_has_led)
    assert world.run().repairs == {}
    assert pages("item", 1) <= world.sink.cache.keys()  # Its late batch would have deleted this.
    world.assert_right()
    assert world.run() == Cost()
