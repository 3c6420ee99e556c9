"""Values and names that MySQL calls equal, and that are spelled differently."""

import pytest

from tests.agent import documents, keys, rows_read
from tests.engine.oracle import cache, cached, following, invalidation, live_and_stopped, numbers
from tests.scenes import INDEX, PAGES, STRING, fill, rule

TABLE = "CREATE TABLE t (id INT PRIMARY KEY, owner VARCHAR(20) COLLATE utf8mb4_general_ci, KEY (owner))"
SET = {"sink": "cache", "set": "of:{owner}", "member": "{id}"}


def sets(redis_server):
    return {key.decode(): set(map(int, redis_server.client.smembers(key))) for key in redis_server.client.keys("of:*")}


def test_a_change_deletes_the_usual_spellings_of_its_key(db, agent, redis_server):
    db.sql(TABLE)
    agent.configure({"t": invalidation("t", "List:{owner}", "Page:{owner}:*")}).once()
    cache(redis_server, "List:bob", "List:Bob", "List:BOB", "List:bOb", "Page:bob:1", "list:bob", "List:rob")
    cache(redis_server, "List:jose")
    db.sql("INSERT INTO t VALUES (1, 'bOb'), (2, 'José')")
    agent.once()
    assert cached(redis_server) == {"list:bob", "List:rob"}


def test_a_column_that_minds_case_or_a_field_that_says_how_deletes_one_key(db, agent, redis_server):
    db.sql(f"{TABLE}; ALTER TABLE t ADD code VARCHAR(9) COLLATE utf8mb4_bin")
    agent.configure({"t": invalidation("t", "a:{code}", "b:{owner}") | {"fields": ["UPPER(owner) AS owner"]}}).once()
    cache(redis_server, "a:Bob", "a:bob", "b:BOB", "b:bob")
    db.sql("INSERT INTO t VALUES (1, 'Bob', 'Bob')")
    agent.once()
    assert cached(redis_server) == {"a:bob", "b:bob"}


def test_spellings_that_a_change_would_miss_make_the_user_choose(db, agent):
    db.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'McCoy'), (2, 'mccoy')")
    rules = {"t": invalidation("t", "list:{owner}")}
    assert "LOWER(owner) AS owner" in agent.configure(rules).once(status=1).stderr
    agent.configure({"t": rules["t"] | {"fields": "LOWER(owner) AS owner"}}).once()


@pytest.mark.parametrize("spellings", [("bob", "Bob"), ("Bob", "bob"), ("José", "jose ")])
@pytest.mark.parametrize("when", ["backfill", "later"])
def test_a_set_never_splits_and_the_user_chooses_its_spelling(db, agent, redis_server, spellings, when):
    first, second = spellings
    db.sql(f"{TABLE}; INSERT INTO t VALUES (1, %s)", [first])
    agent.configure({"t": rule(SET, fields=["id"])})
    if when == "later":
        agent.once()
    db.sql("INSERT INTO t VALUES (2, %s)", [second])
    said = agent.once(status=1).stderr
    assert "LOWER(owner) AS owner" in said and first not in said and len(sets(redis_server)) <= 1

    agent.configure({"t": rule(SET, fields=["CONCAT(owner) AS owner"])}).once()
    assert sets(redis_server) == {f"of:{first}": {1}, f"of:{second}": {2}}
    if first != "José":
        agent.configure({"t": rule(SET, fields=["LOWER(owner) AS owner"])}).once()
        assert sets(redis_server) == {"of:bob": {1, 2}}


def test_a_value_with_one_spelling_keeps_it_at_no_cost_and_may_change_it(db, agent, redis_server):
    db.sql(f"{TABLE}; INSERT INTO t VALUES (1, 'Bob')")
    agent.configure({"t": rule(SET)}).once()
    db.sql("INSERT INTO t VALUES (2, 'Bob'), (3, 'ANN')")
    before = rows_read(db)
    agent.once()
    assert rows_read(db) == before and sets(redis_server) == {"of:Bob": {1, 2}, "of:ANN": {3}}
    db.sql("UPDATE t SET owner = 'bob' WHERE owner = 'Bob'")
    agent.once()
    assert sets(redis_server) == {"of:bob": {1, 2}, "of:ANN": {3}}


def test_a_full_redis_goes_on_invalidating_beside_such_a_set(db, agent, redis_server):
    db.sql(TABLE)
    agent.configure({"t": rule(SET, PAGES)}).once()
    cache(redis_server, "page:1")
    db.sql("INSERT INTO t VALUES (1, 'Bob')")
    redis_server.client.config_set("maxmemory", 1)
    try:
        assert "maxmemory" in agent.once(status=1).stderr and not cached(redis_server)
    finally:
        redis_server.client.config_set("maxmemory", 0)


def test_the_names_of_sets_that_are_gone_are_forgotten(db, agent, redis_server):
    db.sql(TABLE)
    with following(agent.configure({"t": rule(SET)}), live=True) as catch_up:
        for turn in range(10):
            for step in f"INSERT INTO t SELECT n, CONCAT({turn}, '-', n) FROM {numbers(200)}", "DELETE FROM t":
                db.sql(step)
                catch_up()
    assert 200 <= redis_server.client.hlen("binsync:shop:cache:spellings:t") <= 600


@live_and_stopped
def test_a_field_keeps_the_rules_spelling_when_its_columns_case_changes(db, agent, opensearch, redis_server, live):
    fill(db, 1)
    fill(db, 1, "u")
    include = {"u": {"one": "u", "join": {"id": "id"}, "fields": ["v"]}}
    agent.configure({"t": rule(STRING, fields=["id", "`v`"]), "joined": rule(INDEX, fields=["t.v"], include=include)})
    with following(agent, live) as catch_up:
        db.sql("ALTER TABLE t RENAME COLUMN v TO V; ALTER TABLE u RENAME COLUMN v TO V; UPDATE t SET V = 'second'")
        catch_up()
    assert keys(redis_server) == {"t:1": {"id": 1, "v": "second"}}
    assert documents(opensearch, "t") == {"1": {"v": "second", "u": {"v": "first"}}}
