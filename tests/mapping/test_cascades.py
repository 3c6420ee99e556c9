from binsync.mapping.foreign_keys.cascades import CascadeGraph
from binsync.mapping.foreign_keys.links import links_of, needs_own_rule
from binsync.mapping.foreign_keys.references import Reference
from binsync.model.schema import Column, ForeignKey, Kind, TableName
from tests.mapping.bound import Dialect, bind, number, table, text


def named(name):
    return TableName("shop", name)


def child(name, parent, on_delete="CASCADE", on_update="CASCADE", to="id", column=None, **options):
    key = ForeignKey(named(name), ("up",), named(parent), (to,), on_delete, on_update)
    return table(column or number("up"), name=name, foreign_keys=(key,), **options)


def links(*tables):
    """Of the first."""
    return links_of(tables[0].name, {each.name: each for each in tables}, CascadeGraph(tables), Dialect())


def test_a_delete_goes_on_through_deleted_rows_and_an_update_through_changed_columns():
    tables = [child("b", "a"), child("c", "b", "SET NULL"), child("d", "c"), child("e", "b", to="UP")]
    graph = CascadeGraph([*tables, child("still", "b", "RESTRICT", "NO ACTION")])
    (top,) = graph.below(named("a"))
    assert graph.effects(top, deleted=True) == {named("b"): None, named("c"): {"up"}, named("e"): None}
    assert graph.effects(top, deleted=False) == {named("b"): {"up"}, named("e"): {"up"}}
    assert list(graph.renumbered(top, {"id": "7"})) == [(named("b"), ("up",), ("7",)), (named("e"), ("up",), ("7",))]


def test_cycles_end():
    graph = CascadeGraph([child("a", "b", to="up"), child("b", "a", to="up")])
    (key,) = graph.below(named("a"))
    assert graph.descendants(named("a")) == [named("a"), named("b")]
    assert graph.effects(key, deleted=True) == {named("a"): None, named("b"): None}
    assert len(graph.leading_to(named("a"))) == len(list(graph.renumbered(key, {"up": "1"}))) == 2


def test_tokens_are_equal_where_the_collation_says_so_and_only_within_one_foreign_key():
    one, other = (Reference(table(text("up"), name=name), ["up"], Dialect()) for name in "ab")
    assert one.token(("x",)) == one.token(("x  ",))
    assert len({one.token(("x",)), one.token(("X",)), other.token(("x",))}) == 3


def test_rows_that_a_search_couldnt_find_again_have_no_links():
    assert links(child("b", "a"), table(name="a"))
    assert links(child("b", "a", key=("up", "id")), child("c", "b", to="up"))
    assert links(child("b", "a"), child("c", "b", to="up")) is None
    assert links(child("b", "a", key=()), child("c", "b")) is None
    sizes, letters = (Column(name, Kind.ENUM, labels=labels) for name, labels in [("up", ("s",)), ("code", ("a",))])
    assert links(child("b", "a", to="code", column=sizes), table(letters, name="a")) is None


def test_keys_are_kept_apart_for_middle_tables_and_for_rows_that_a_cascade_can_let_in():
    leaf = child("b", "a")
    assert not needs_own_rule(links(leaf), [bind(leaf, {"index": "i"}, where="id > 0")])
    assert needs_own_rule(links(leaf), [bind(leaf, {"index": "i"}, where="up IS NULL")])
    assert needs_own_rule(links(leaf, child("c", "b")), [])
