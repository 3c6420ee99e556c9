import json
import random

from binsync.model.batch import FAILED, Batch
from tests.mapping.bound import applied, bind, number, project, table, text

TABLE = table(text("slug"), number("n", size=8), number("views"), unique=[("slug",)])
ROW = {"id": 1, "slug": "a", "n": 1, "views": 0}


def test_random_changes_in_any_batches_leave_what_the_rules_give():
    projection = project(
        bind(TABLE, {"string": "s:{slug}"}, name="small", where="n < 2", fields=["id"]),
        bind(TABLE, {"string": "s:{slug}"}, name="large", where="n > 2", fields=["n"]),
    )
    chance, rows, sink = random.Random(1), {}, {}
    for _ in range(500):
        changes = []
        for _ in range(chance.randint(1, 6)):
            old = rows.pop(chance.randrange(4), None)
            slugs = [None, *(slug for slug in "abc" if slug not in [row["slug"] for row in rows.values()])]
            free = [id for id in range(4) if id not in rows]
            new = {"id": chance.choice(free), "slug": chance.choice(slugs), "n": chance.choice([None, 0, 1, 2, 3, 4])}
            if old and chance.random() < 0.3:
                changes.append((old, None))
            else:
                changes.append((old, rows.setdefault(new["id"], new)))
        sink |= applied(projection, *changes).writes[""]
        assert {key: json.loads(body) for key, body in sink.items() if body} == {
            f"s:{row['slug']}": {"id": row["id"]} if row["n"] < 2 else {"n": row["n"]}
            for row in rows.values()
            if row["slug"] and row["n"] not in (None, 2)
        }


def test_an_update_that_no_output_uses_costs_no_write():
    outputs = {"string": "t:{id}"}, {"invalidate": "c:{slug}", "when_changed": ["n"]}
    projection = project(bind(TABLE, *outputs, fields=["n"]))
    assert len(applied(projection, (ROW, ROW | {"views": 1}))) == 0
    assert applied(projection, (ROW, ROW | {"slug": "b"})).stale == {"c:a", "c:b"}
    assert applied(projection, (ROW, ROW | {"id": 2})).stale == {"c:a"}


def test_a_member_is_not_written_again_for_a_field_of_the_rules_document():
    outputs = {"string": "t:{id}"}, {"set": "s:{slug}", "member": "{id}"}
    projection = project(bind(TABLE, *outputs, fields=["n"]))
    assert applied(projection, (ROW, ROW | {"n": 2})).writes[""] == {"t:1": b'{"n":2}'}


def test_a_row_whose_key_changes_is_written_though_its_document_doesnt():
    projection = project(bind(TABLE, {"string": "s:{slug}"}, fields=["n"]))
    assert applied(projection, (ROW, ROW | {"id": 0})).writes[""] == {"s:a": b'{"n":1}'}


def test_a_new_routing_deletes_under_the_old_one():
    projection = project(bind(TABLE, {"index": "i", "routing": "{slug}"}))
    writes = applied(projection, (ROW, ROW | {"slug": None})).writes["i"]
    assert writes[("1", "a")] is None and writes["1"]


def test_a_held_delete_yields_to_a_newer_document_under_another_routing():
    held, newer = Batch(), Batch()
    held.writes["i"] = {("1", "old"): None, ("2", "old"): None}
    newer.writes["i"] = {("1", "new"): b"{}"}
    held.yield_to(newer)
    assert held.writes["i"] == {("2", "old"): None}


def test_a_row_that_fails_loses_its_entry_and_gets_a_letter_until_it_is_written():
    projection = project(bind(TABLE, {"string": "t:{id}"}, fields=["n * n AS square"]))
    bad, other = ROW | {"n": 2**62}, ROW | {"id": 2}
    batch = applied(projection, (ROW, bad), (None, other))
    assert batch.writes[""] == {"t:1": FAILED, "t:2": b'{"square":1}'}
    assert [(letter.key, letter.entry) for letter in batch.letters()] == [(("1",), "t:1")]
    assert applied(projection, (ROW, bad), (bad, ROW)).letters() == []


def test_a_failing_condition_still_invalidates():
    projection = project(bind(TABLE, {"invalidate": "c:{id}"}, where="n * n > 5"))
    assert applied(projection, (None, ROW | {"n": 2**62})).stale == {"c:1"}


def test_a_partial_image_blinds_only_the_rules_whose_old_key_it_hides():
    projection, batch = (
        project(
            bind(TABLE, {"string": "t:{id}"}, {"invalidate": "c:{id}"}, name="by id"),
            bind(TABLE, {"string": "s:{slug}"}, name="by slug"),
        ),
        Batch(),
    )
    assert projection.apply_partial({"id": 1}, {"id": 2}, batch) == (("2",), {"by slug"})
    assert (batch.writes[""], batch.stale) == ({"t:1": None}, {"c:1", "c:2"})
    assert projection.apply_partial(None, {"id": 3}, batch) == (("3",), set())
