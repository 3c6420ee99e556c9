"""What each event costs: the rows that are read, the cached keys that are deleted, and the repair that it is given."""

import pytest

from binsync.model.job_requests import Scope
from binsync.model.jobs import CauseKind
from tests.engine.simulated.world import Cost, pages, rule
from tests.memory.script import Point
from tests.memory.state import StoredState

BRANDS, ITEMS = pages("brand", 1, 2), pages("item", *range(1, 7))


def both(kind, scope=Scope.EVERYTHING):
    return {"brand": (kind, scope), "item": (kind, scope)}


def test_a_first_start_reads_each_row_once_and_deletes_the_cached_keys(new_world):
    assert new_world.run() == Cost(8, BRANDS | ITEMS, both(CauseKind.FIRST_START, Scope.FIRST_START))
    new_world.assert_right()


def test_start_now_spares_the_cache_at_first_but_not_after_a_gap(new_world):
    new_world.rules["item"] = rule("item", ["id", "price"], start="now")
    assert new_world.run().invalidated == BRANDS
    with new_world.db.gap("item"):
        new_world.db.put("item", 1, price=10)
    assert new_world.run().invalidated == ITEMS
    new_world.assert_right()


def test_a_restart_reads_no_row_and_deletes_only_the_keys_of_changed_rows(world):
    world.db.put("item", 1, price=10)
    world.db.delete("item", 2)
    world.db.put("item", 7, brand_id=1, price=7)
    world.db.put("audit", 1, name="unfollowed")
    assert world.run() == Cost(0, pages("item", 1, 2))
    world.assert_right()


def test_a_new_field_copies_only_the_edited_rule_and_deletes_no_key(world):
    world.rules["item"]["fields"].append("brand_id")
    cost = world.run()
    assert (cost.invalidated, cost.repairs) == (set(), {"item": (CauseKind.RULE_EDITED, Scope.DATA)})
    assert cost.rows_read == 2 * 6  # Once to see what the edit would delete, and once for the copy.
    world.assert_right()


def test_a_resync_copies_only_the_rule_that_it_names(world):
    world.sink.documents["brand:1"] = b"{}"
    assert world.run("resync", rules=["brand"]) == Cost(2, BRANDS, {"brand": (CauseKind.RESYNC, Scope.EVERYTHING)})
    world.assert_right()


def test_a_gap_in_one_table_repairs_only_its_rule(world):
    with world.db.gap("item"):
        world.db.put("item", 1, price=10)
        world.db.delete("item", 2)
    assert world.run() == Cost(5, ITEMS, {"item": (CauseKind.GAP, Scope.EVERYTHING)})
    world.assert_right()


@pytest.mark.parametrize("tables", [(), ("brand",)], ids=["any table", "the parent of a cascade"])
def test_a_gap_repairs_every_rule_that_it_may_have_reached(world, tables):
    with world.db.gap(*tables):
        world.db.delete("brand", 1)
    assert world.run() == Cost(4, BRANDS | ITEMS, both(CauseKind.GAP))
    world.assert_right()


def test_a_truncate_leaves_only_the_rows_that_came_after_it(world):
    world.db.truncate("item")
    world.db.put("item", 3, brand_id=1, price=30)
    assert world.run() == Cost(1, ITEMS, {"item": (CauseKind.DDL, Scope.EVERYTHING)})
    world.assert_right()


def test_ddl_and_gaps_of_an_unfollowed_table_cost_nothing(world):
    with world.db.gap("audit"):
        world.db.put("audit", 1, name="unfollowed")
    world.db.truncate("audit")
    world.db.drop_column("audit", "name")
    assert world.run() == Cost()


def test_dropping_a_column_that_no_output_uses_costs_nothing(new_world):
    new_world.rules["item"]["to"][1]["when_changed"] = ["price"]
    new_world.run()
    new_world.browse()
    new_world.db.drop_column("item", "note")
    assert new_world.run() == Cost()


def test_a_dropped_column_leaves_the_documents_that_held_it(new_world):
    new_world.rules["item"]["fields"] = ["*"]
    new_world.run()
    new_world.browse()
    new_world.db.put("item", 1, note="logged with the column")
    new_world.db.drop_column("item", "note")
    assert new_world.run() == Cost(6, ITEMS, {"item": (CauseKind.DDL, Scope.EVERYTHING)})
    new_world.assert_right()


def test_a_row_that_is_logged_in_part_is_the_only_one_read(world):
    world.db.put("item", 3, is_partial=True, price=30)
    assert world.run() == Cost(1, pages("item", 3))
    world.assert_right()


def test_a_cascade_repairs_only_the_childs_rule(world):
    world.db.delete("brand", 1)
    assert world.run() == Cost(3, pages("brand", 1) | ITEMS, {"item": (CauseKind.CASCADE, Scope.EVERYTHING)})
    world.assert_right()


def test_a_change_of_a_parent_that_cannot_cascade_reads_nothing(world):
    world.db.put("brand", 1, name="renamed")
    assert world.run() == Cost(0, pages("brand", 1))
    world.assert_right()


def test_a_purged_log_is_made_up_for_by_a_copy(world):
    world.db.delete("item", 1)
    world.db.purge()
    assert world.run() == Cost(7, BRANDS | ITEMS, both(CauseKind.LOG_UNAVAILABLE))
    world.assert_right()


def test_a_purge_of_what_was_applied_costs_nothing(world):
    world.db.purge()
    assert world.run() == Cost()


def test_a_failover_that_loses_nothing_reads_nothing(world):
    world.db.put("item", 1, price=10)
    world.script.at(Point.LOG_READ, world.db.fail_over)
    assert world.run() == Cost(0, pages("item", 1))
    world.assert_right()


def test_a_failover_takes_back_the_transactions_that_it_lost(world):
    world.db.put("item", 7, brand_id=1, price=7)
    world.db.delete("item", 1)
    world.run()
    world.browse()
    world.db.fail_over(losing=2)
    assert world.run() == Cost(8, BRANDS | pages("item", *range(2, 8)), both(CauseKind.SOURCE_CHANGED))
    world.assert_right()


def test_a_lane_that_sees_its_state_go_copies_everything(world):
    world.db.delete("item", 1)
    world.script.at(Point.LOG_READ, lambda: setattr(world.sink, "state", StoredState()))
    assert world.run() == Cost(7, BRANDS | ITEMS, both(CauseKind.STATE_LOST))
    world.assert_right()
