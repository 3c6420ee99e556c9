"""Rows that give the same key or id. None may vanish unlisted."""

import random

import pytest

from tests.agent import documents, keys, rows_read
from tests.engine.oracle import following, live_and_stopped, numbers
from tests.scenes import INDEX, STRING, fill, rule, write_module

SHARED = INDEX | {"id": "{id}"}, STRING


def listed(agent):
    return sorted((each["lane"], each["reason"].partition(";")[0]) for each in agent.json("dlq", "list"))


def held(opensearch, redis_server):
    in_index = {id: document["v"] for id, document in documents(opensearch, "t").items()}
    assert {key[2:]: document["v"] for key, document in keys(redis_server).items()}.keys() == in_index.keys()
    return in_index, {key[2:]: document["v"] for key, document in keys(redis_server).items()}


@live_and_stopped
@pytest.mark.parametrize("when", ["backfill", "later"])
def test_values_that_hold_the_separator_are_listed_only_while_they_collide(
    db, agent, opensearch, redis_server, when, live
):
    db.sql("CREATE TABLE t (a VARCHAR(9), b VARCHAR(9), v INT, PRIMARY KEY (a, b))")
    db.sql("INSERT INTO t VALUES ('x:y', 'z', 1), ('p:q', 'r', 9)" + ", ('x', 'y:z', 2)" * (when == "backfill"))
    agent.configure({"t": rule(INDEX | {"id": "{a}:{b}"}, STRING | {"string": "t:{a}:{b}"})})
    with following(agent, live) as catch_up:
        db.sql("INSERT IGNORE INTO t VALUES ('x', 'y:z', 2)")
        catch_up()
        db.sql("UPDATE t SET v = 3 WHERE v = 2")
        catch_up()
        letters = listed(agent)
        assert [lane for lane, _ in letters] == ["cache", "search"]
        assert all("(x:y, z)" in reason and "(x, y:z)" in reason for _, reason in letters)
        assert agent.call("verify", status=1).stdout.count("): a dead letter") == 2
        agent.call("dlq", "retry", status=1)
        agent.call("resync")
        assert listed(agent) == letters

        db.sql("DELETE FROM t WHERE v = 3")
        catch_up()
    assert held(opensearch, redis_server) == ({"x:y:z": 1, "p:q:r": 9},) * 2 and listed(agent) == []


def test_tables_that_give_one_id_are_listed_and_a_truncated_one_gives_way(db, agent, opensearch, redis_server):
    for name in "ab":
        db.sql(f"CREATE TABLE {name} (id INT PRIMARY KEY, v CHAR(1)); INSERT INTO {name} VALUES (1, '{name}')")
    agent.configure({name: rule(*SHARED, table=name) for name in "ab"}).once()
    assert len(listed(agent)) == 2
    agent.call("resync", "a")
    assert len(listed(agent)) == 2
    db.sql("UPDATE b SET v = 'B'; TRUNCATE b")
    agent.once()
    assert held(opensearch, redis_server) == ({"1": "a"},) * 2 and listed(agent) == []


@live_and_stopped
def test_rows_that_move_among_many_tables_keep_their_entries(db, agent, opensearch, redis_server, live):
    chance, tables = random.Random(1), [f"t_{number}" for number in range(40)]
    db.sql("; ".join(f"CREATE TABLE {name} (id INT PRIMARY KEY, v VARCHAR(9))" for name in tables))
    with following(agent.configure({"t": rule(*SHARED, table="t_*")}), live) as catch_up:
        rows = set()
        for _ in range(4):
            for _ in range(40):
                id, table = chance.randrange(12), chance.choice(tables)
                if own := sorted(row for row in rows if row[0] == id)[: chance.randrange(3)]:
                    db.sql("; ".join(f"DELETE FROM {name} WHERE id = {id}" for _, name in own))
                    rows -= {*own}
                if chance.random() < 0.8 and (id, table) not in rows:
                    db.sql(f"INSERT INTO {table} VALUES ({id}, '{table}')")
                    rows.add((id, table))
            catch_up()
            ids = [id for id, _ in rows]
            for entries in held(opensearch, redis_server):
                assert entries.keys() == set(map(str, ids))
                assert all((int(id), table) in rows for id, table in entries.items())
            assert len(listed(agent)) == 2 * sum(ids.count(id) > 1 for id in set(ids))


def test_new_rows_and_updates_of_tables_that_share_a_template_read_no_rows(db, agent, opensearch, redis_server):
    fill(db, table="t_1")
    db.sql("CREATE TABLE t_2 LIKE t_1")
    agent.configure({"t": rule(*SHARED, table="t_*")}).once()
    db.sql(f"INSERT INTO t_2 SELECT n + 10, 'new' FROM {numbers(500)}; UPDATE t_1 SET v = 'second'")
    before = rows_read(db)
    agent.once()
    assert rows_read(db) == before and len(keys(redis_server)) == 503


def test_a_unique_key_that_was_missing_for_a_while_loses_no_row(db, agent, redis_server):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9), UNIQUE KEY v (v)); INSERT INTO t VALUES (1, 'a')")
    agent.configure({"t": rule(STRING | {"string": "t:{v}"})}).once()
    db.sql("""ALTER TABLE t DROP KEY v; INSERT INTO t VALUES (2, 'a'); DELETE FROM t WHERE id = 2;
        ALTER TABLE t ADD UNIQUE KEY (v)""")
    agent.once()
    assert keys(redis_server) == {"t:a": {"id": 1, "v": "a"}}


def test_rules_whose_transforms_split_the_rows_hand_an_entry_on(db, agent, redis_server):
    fill(db, 1, "t_1")
    fill(db, 1, "t_2")
    write_module(agent, "halves", "def first(d): return d\ndef second(d): return None")
    agent.configure({name: rule(STRING, table="t_*", transform=f"halves:{name}") for name in ("first", "second")})
    agent.once()
    db.sql("DELETE FROM t_2")
    agent.once()
    assert keys(redis_server) == {"t:1": {"id": 1, "v": "first"}} and listed(agent) == []
