"""Edits that would remove most of a rule's entries, and the counts that `check` gives beforehand."""

import re

import pytest

from tests.agent import documents, keys, rows_read
from tests.engine.oracle import cache, reconciled
from tests.scenes import INDEX, PAGES, STRING, count, fill_many, rule, write_module

ROWS = 300
SET = {"sink": "cache", "set": "all", "member": "{id}"}
EDITS = {
    "where": {"t": {"where": "v = 'frist'"}},
    "transform that fails": {"t": {"transform": "shaping:fails"}},
    "transform that forgets to return": {"t": {"transform": "shaping:forgets"}},
    "renamed, with a typo": {"u": {"where": "id < 100"}},
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_that_removes_most_is_refused_with_nothing_written_until_it_is_confirmed(
    db, agent, opensearch, redis_server, edit
):
    fill_many(db, ROWS)
    write_module(agent, "shaping", "def fails(d): return d['s3cret']\ndef forgets(d): pass")
    agent.configure({"t": rule(INDEX, STRING, PAGES)}).once()
    cache(redis_server, "page:1")
    before, ((name, change),) = keys(redis_server), EDITS[edit].items()
    left = 99 if name == "u" else 0

    agent.configure({name: rule(INDEX, STRING, PAGES, **change)})
    for said in agent.call("run", status=1).stderr, agent.call("check", status=1).stdout:
        assert said.count(f"would delete {ROWS - left} of its {ROWS} entries") == 2
        assert f"binsync resync {name} --allow-deletes" in said and "s3cret" not in said
    agent.call("resync", name, status=1)
    agent.call("run", "--once", "--lane", "search", status=1)
    assert (count(opensearch), keys(redis_server)) == (ROWS, before)

    agent.call("resync", name, "--allow-deletes", "--dry-run")
    agent.call("resync", name, "--allow-deletes")
    assert count(opensearch) == len(keys(redis_server)) == left
    db.sql("UPDATE t SET v = 'second'")
    agent.once()


def test_an_edit_that_empties_one_output_of_several_is_refused(db, agent, redis_server):
    fill_many(db, ROWS)
    write_module(agent, "shaping", "def fails(d): return d['typo']")
    agent.configure({"t": rule(SET, STRING)}).once()
    said = agent.configure({"t": rule(SET, STRING, transform="shaping:fails")}).once(status=1).stderr
    assert "300 of its 300 entries in the keys `t:{id}`" in said and len(redis_server.client.keys("t:*")) == ROWS


def test_an_edit_whose_new_mapping_rejects_most_rows_deletes_none_until_it_is_confirmed(db, agent, opensearch):
    fill_many(db, 1000)
    db.sql("UPDATE t SET v = '::1' WHERE id % 5 = 0")
    agent.configure({"t": rule(INDEX, fields=["id"])}).once()
    agent.configure({"t": rule(INDEX | {"mappings": {"properties": {"v": {"type": "ip"}}}})})
    assert "--allow-deletes" in agent.once(status=1).stderr and count(opensearch) == 1000
    agent.call("resync", "t", "--allow-deletes")
    assert count(opensearch) == 200


def test_a_resync_after_a_mistake_in_a_module_that_the_transform_imports_is_refused(db, agent, opensearch):
    fill_many(db, ROWS)
    write_module(agent, "shaping", "import helper\ndef shape(d): return helper.go(d)")
    write_module(agent, "helper", "def go(d): return d")
    agent.configure({"t": rule(INDEX, transform="shaping:shape")}).once()
    write_module(agent, "helper", "def go(document): pass")
    for command in "resync", "reindex":
        assert "--allow-deletes" in agent.call(command, "t", status=1).stderr
    assert count(opensearch) == ROWS


def test_several_refused_edits_are_confirmed_by_one_command(db, agent, redis_server):
    fill_many(db, ROWS)
    rules = {name: rule(STRING | {"string": f"{name}:{{id}}"}) for name in "ab"}
    agent.configure(rules).once()
    agent.configure({name: each | {"where": "id = 1"} for name, each in rules.items()})
    assert "`binsync resync --allow-deletes`" in agent.call("resync", "a", "--allow-deletes", status=1).stderr
    agent.call("resync", "--allow-deletes")
    assert keys(redis_server).keys() == {"a:1", "b:1"}


@pytest.mark.parametrize("kept", range(3))
def test_large_sets_are_judged_by_all_of_them(db, agent, redis_server, kept):
    fill_many(db, 7500)
    rules = {"t": rule(SET | {"set": "of:{c}"}, fields=["id % 3 AS c"])}
    agent.configure(rules).once()
    agent.configure({"t": rules["t"] | {"where": f"id % 3 = {kept}"}}).call("check", status=1)
    agent.configure({"t": rules["t"] | {"where": f"id % 3 <> {kept}"}}).call("check")


def test_a_pattern_may_let_go_of_a_small_part_of_its_tables(db, agent, redis_server):
    fill_many(db, 500, "t_a")
    fill_many(db, 120, "t_b")
    for table, status in ("t_*", 0), ("t_b*", 1), ("t_a*", 0):
        agent.configure({"t": rule(STRING | {"string": "{_table}:{id}"}, table=table)}).once(status=status)
    assert len(keys(redis_server)) == 500


def test_undoing_a_refused_edit_costs_nothing(db, agent, redis_server):
    fill_many(db, ROWS)
    agent.configure({"t": rule(SET, PAGES)}).once()
    cache(redis_server, "page:1")
    agent.configure({"t": rule(SET, PAGES, where="id < 0")}).once(status=1)
    agent.configure({"t": rule(SET, PAGES)}).once()
    assert redis_server.client.scard("all") == ROWS and redis_server.client.exists("page:1") and not reconciled(agent)


def test_an_edit_that_swaps_the_rows_for_as_many_others_is_refused(db, agent, opensearch):
    fill_many(db, ROWS)
    agent.configure({"t": rule(INDEX, where="id % 2 = 0")}).once()
    assert "150 of its 150" in agent.configure({"t": rule(INDEX, where="id % 2 = 1")}).once(status=1).stderr


def test_edits_that_keep_most_rows_or_only_rename_their_entries_are_applied(db, agent, opensearch, redis_server):
    fill_many(db, ROWS)
    agent.configure({"t": rule(INDEX, STRING)}).once()
    agent.configure({"t": rule(INDEX, STRING, where="id <= 160")}).once()
    renamed = INDEX | {"id": "n{id}"}, STRING | {"string": "doc:{id}"}
    agent.configure({"t": rule(*renamed, where="id <= 160")}).once()
    assert documents(opensearch, "t").keys() == {f"n{id}" for id in range(1, 161)}
    assert keys(redis_server).keys() == {f"doc:{id}" for id in range(1, 161)}
    agent.configure({"t": rule(INDEX, STRING, where="id <= 5")}).once(status=1)


def test_a_rule_with_few_entries_may_lose_them_all(db, agent, redis_server):
    fill_many(db, 99)
    agent.configure({"t": rule(STRING)}).once()
    agent.configure({"t": rule(STRING, where="id < 0")}).once()
    assert keys(redis_server) == {}


def test_check_counts_what_would_be_written_and_deleted(db, agent, opensearch, redis_server):
    fill_many(db, ROWS)
    redis = redis_server.client
    cache(redis_server, "page:1", "page:2", "page:other")
    redis.set("page:3", "cached", ex=1000)
    redis.rpush("page:4", "job")
    report = agent.configure({"t": rule(INDEX, PAGES, where="id <= 200")}).json("check")
    assert report["actions"] == [
        "cache: rule `t`: delete all 4 cached keys that match `page:{id}` (1 of type list without a TTL, "
        "2 of type string without a TTL, 1 of type string with a TTL)",
        "search: rule `t`: write 200 entries to the index `t`",
    ]
    assert "only copy: 1 of type list without a TTL" in report["warnings"][0]["cause"]
    assert redis.dbsize() == 5

    agent.once()
    db.sql("SET sql_log_bin = 0; DELETE FROM t WHERE id <= 7")
    assert agent.json("resync", "--dry-run", "--lane", "search")["actions"] == [
        "search: rule `t`: write 193 entries to the index `t`, and delete 7 of its 200 entries",
    ]


def test_a_large_table_is_judged_by_a_sample(db, agent, redis_server):
    fill_many(db, 100_000)
    db.sql("ANALYZE TABLE t")
    agent.configure({"t": rule(STRING)}).once()
    before = rows_read(db)
    report = agent.configure({"t": rule(STRING, where="id % 4 = 0")}).json("check", status=1)
    assert rows_read(db) - before < 15_000
    deleted, held = re.search(r"about ([\d,]+) of its ([\d,]+)", report["problems"][0]["cause"]).groups()
    (written,) = re.findall(r"write about ([\d,]+) entries", " ".join(report["actions"]))
    counts = [int(each.replace(",", "")) for each in (deleted, held, written)]
    ((estimate,),) = db.sql("SELECT table_rows FROM information_schema.tables WHERE table_schema = %s", [db.name])
    assert counts == pytest.approx([75_000, 100_000, estimate / 4], rel=0.1)


def test_a_joined_rule_is_sampled_with_its_includes(db, agent, redis_server):
    fill_many(db, 10_000)
    db.sql("CREATE TABLE u (id INT PRIMARY KEY); ANALYZE TABLE t")
    agent.configure({"t": rule(STRING, include={"u": {"count": "u", "join": {"id": "id"}}})})
    assert "write about" in agent.call("check").stdout
    agent.once()
    agent.call("verify", "--sample", "50")


def test_resync_after_renaming_a_rule_removes_the_former_rules_documents(db, agent, opensearch):
    fill_many(db, 10)
    agent.configure({"t": rule(INDEX)}).once()
    agent.configure({"u": rule(INDEX, where="id <= 6")}).call("resync")
    assert count(opensearch) == 6
