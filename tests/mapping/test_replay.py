"""The rows of a cascade, from a snapshot that is a dict."""

import pytest

from binsync.mapping.foreign_keys import replay as replays
from binsync.mapping.foreign_keys.cascades import CascadeGraph
from binsync.mapping.foreign_keys.replay import Child, Replay, Unknown, completed
from binsync.model.schema import ForeignKey, TableName
from tests.mapping.bound import Dialect, number, table, text


def named(name):
    return TableName("shop", name)


def child(name, *references, kind=number, **options):
    """Each reference is a column, its parent, and perhaps what a delete does."""
    keys = tuple(
        ForeignKey(named(name), (column,), named(parent), ("id",), *(action or ["CASCADE"]), "CASCADE")
        for column, parent, *action in references
    )
    return table(*map(kind, dict.fromkeys(each[0] for each in references)), name=name, foreign_keys=keys, **options)


class Scene:
    def __init__(self, *tables, **rows):
        self.tables, self.rows, self.queries = {each.name: each for each in tables}, rows, 0
        self.graph = CascadeGraph(tables)
        self.replay = Replay(self.graph, self.child, self.read)

    def child(self, name):
        found = self.tables[name]
        return Child(found, [column.name for column in found.columns], self.graph, self.tables, Dialect())

    def read(self, table, columns, limit, matching):
        self.queries += 1
        at, wanted = columns.index(matching[0][0]), {text.rstrip() for (text,) in matching[1]}
        return [row for row in self.rows[table.name.table] if str(row[at]).rstrip() in wanted]

    def change(self, name, *ids):
        """Each is the parent's id before and after."""
        parents = [({"id": old}, None if new is None else {"id": new}) for old, new in ids]
        return {name.table: changes for name, changes in self.replay.cascades(named(name), parents).items()}


def test_a_delete_goes_down_through_deleted_rows_and_ends_at_set_null():
    tables = child("b", ("up", "a")), child("c", ("up", "b", "SET NULL")), child("d", ("up", "c"))
    scene = Scene(*tables, b=[(1, 1), (2, 2)], c=[(1, 1), (2, 2)], d=[(1, 1)])
    assert scene.change("a", (1, None)) == {"b": [((1, 1), None)], "c": [((1, 1), (1, None))]}


def test_what_the_stream_has_shown_beats_the_snapshot():
    scene = Scene(child("b", ("up", "a")), b=[(1, 1), (2, 1), (3, 2), (4, 1)])
    changes = [((1, 1), None), ((2, 1), (2, 2)), ((3, 2), (3, 1)), (None, (5, 1)), ((4, 1), (6, 1))]
    scene.replay.note(named("b"), changes, 0)
    assert scene.change("a", (1, None)) == {"b": [((id, 1), None) for id in (3, 5, 6)]}


def test_children_follow_their_parent_through_several_changes_and_not_one_that_takes_its_place():
    scene = Scene(child("b", ("up", "a")), b=[(1, 1), (2, 3)])
    assert scene.change("a", (1, 2), (3, 1)) == {"b": [((1, 1), (1, 2)), ((2, 3), (2, 1))]}
    assert scene.change("a", (2, None), (3, None)) == {"b": [((1, 2), None)]}


def test_a_row_that_two_paths_reach_goes_once():
    scene = Scene(child("b", ("up", "a")), child("c", ("up", "a"), ("side", "b")), b=[(7, 1)], c=[(1, 1, 7)])
    assert scene.change("a", (1, None)) == {"b": [((7, 1), None)], "c": [((1, 1, 7), None)]}


def test_two_paths_into_one_column_are_not_guessed_at():
    """Whether the row is deleted depends on which of the two keys InnoDB runs first."""
    tables = child("b", ("up", "a")), child("c", ("up", "a", "SET NULL"), ("up", "b"))
    with pytest.raises(Unknown):
        Scene(*tables, b=[(1, 1)], c=[(1, 1)]).change("a", (1, None))
    assert Scene(*tables, b=[(1, 1)], c=[(1, 1)]).change("b", (1, 2)) == {"c": [((1, 1), (1, 2))]}


def test_many_parents_of_their_own_table_share_their_queries():
    scene = Scene(child("b", ("up", "b")), b=[(100 + id, id) for id in range(100)])
    scene.replay.prefetch(named("b"), [({"id": id}, None) for id in range(100)])
    assert [scene.change("b", (id, None)) for id in range(100)] == [{"b": [(row, None)]} for row in scene.rows["b"]]
    assert scene.queries == 2


@pytest.mark.parametrize("ids", [("a\ufffd", None), ("a", "b ")], ids=["lossy", "trailing space"])
def test_a_text_that_a_child_may_hold_in_another_form_is_not_guessed_at(ids):
    with pytest.raises(Unknown):
        Scene(child("b", ("up", "a"), kind=text), b=[(1, "a")]).change("a", ids)


@pytest.mark.parametrize(("limit", "value"), [("MOST_ROWS", 50), ("MOST_BYTES", 100)])
def test_a_cascade_that_would_take_much_memory_is_given_up(monkeypatch, limit, value):
    monkeypatch.setattr(replays, limit, value)
    with pytest.raises(Unknown):
        Scene(child("b", ("up", "a")), b=[(id, 1) for id in range(100)]).change("a", (1, None))


def test_keys_that_no_rule_sees_are_followed_if_they_change_rows_that_others_reach():
    tables = [child("b", ("up", "a"), ("side", "x")), child("x", ("up", "y")), child("far", ("up", "a"))]
    graph = CascadeGraph(tables, lambda key: key == tables[0].foreign_keys[0])
    keys = completed(graph, {each.name: each for each in tables}).keys
    assert [(key.child.table, key.parent.table) for key in keys] == [("b", "a"), ("b", "x"), ("x", "y")]
