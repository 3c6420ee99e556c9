"""Rules on one table, from the config to the sinks."""

import re

import pytest

from tests.agent import documents, keys
from tests.engine.oracle import (
    cache,
    cached,
    catch_up,
    index,
    invalidation,
    mirror,
    mirrored,
    reconciled,
    selected,
)
from tests.source.binlog.test_values import CASES

BOOKS = """
    CREATE TABLE book (id INT PRIMARY KEY, isbn VARCHAR(9) UNIQUE, state VARCHAR(9), copies INT, secret INT);
    INSERT INTO book VALUES (1, 'a', 'out', 2, 0), (2, 'b', 'draft', 0, 0), (3, NULL, 'OUT', 0, 0)"""
EXTREMES = [
    ("DATE", ["'0001-01-01'", "'9999-12-31'"]),
    ("DATETIME(6)", ["'0001-01-01 00:00:00'", "'9999-12-31 23:59:59.999999'"]),
    ("DECIMAL(65,0)", ["9" * 65]),
    ("DOUBLE", ["4.9e-324", "1.7976931348623157e308"]),
    ("VARCHAR(9000)", ["REPEAT('😀', 9000)", "CHAR(0)"]),
    ("JSON", ["""'{"a.b": 1, "a": {"": [1, "x"]}, "_id": 2}'""", "'7'", "'[[1], {}]'", "'true'"]),
    ("POINT", ["POINT(1e300, -1e300)"]),
]


def test_the_derived_mapping_takes_the_extreme_values_of_every_type(db, agent, opensearch):
    cases = [case.values[:2] for case in CASES if db.server.version in (case.values[2] or [db.server.version])]
    cases = [(sql_type, [sql for sql in values if "17000000" not in sql]) for sql_type, values in cases + EXTREMES]
    db.sql(f"CREATE TABLE t (id INT PRIMARY KEY, {', '.join(f'c{n} {case[0]}' for n, case in enumerate(cases))})")
    values = [(f"c{n}", sql) for n, case in enumerate(cases) for sql in case[1]]

    def insert(first):
        inserts = (f"INSERT INTO t (id, {name}) VALUES ({id}, {sql})" for id, (name, sql) in enumerate(values, first))
        db.sql("; ".join(["SET sql_mode = 'ALLOW_INVALID_DATES'", *inserts]))

    insert(0)
    with agent.configure({"t": index("t")}).running():
        insert(1000)
        agent.wait()
    found = documents(opensearch, "t")
    assert len(found) == 2 * len(values), agent.call("dlq", "list").stdout
    assert all(found[str(id)] | {"id": 1000 + id} == found[str(1000 + id)] for id in range(len(values)))


def test_where_and_fields_give_what_a_select_gives_without_reading_the_table(db, agent, redis_server):
    db.sql(BOOKS)
    where, fields = "state = 'out' AND copies < 9", ["id", "copies * 2 AS pairs", "UPPER(isbn) AS code"]
    agent.configure({"book": mirror("book", where=where, fields=fields)}).once()
    query = f"SELECT {', '.join(fields)} FROM book WHERE {where}"
    assert keys(redis_server) == selected(db, query, "book:{id}")
    db.sql("UPDATE book SET copies = NULL WHERE id = 1; UPDATE book SET state = 'Out', id = id + 10")
    assert catch_up(db, agent) == 0
    assert keys(redis_server) == selected(db, query, "book:{id}")


def test_a_key_passes_from_row_to_row_and_a_null_gives_none(db, agent, redis_server):
    db.sql(BOOKS)
    agent.configure({"book": mirror("book", "{{{_table}}}:{isbn}", fields=["id"])}).once()
    db.sql("UPDATE book SET isbn = NULL WHERE id = 1; REPLACE INTO book (id, isbn) VALUES (3, 'b'), (4, 'A')")
    agent.once()
    assert keys(redis_server) == {"{book}:b": {"id": 3}, "{book}:A": {"id": 4}}


def test_generated_and_invisible_columns_follow_the_log(db, agent, redis_server):
    db.sql("""
        CREATE TABLE t (id INT PRIMARY KEY, n INT INVISIBLE, twice INT AS (n * 2), thrice INT AS (n * 3) STORED);
        INSERT INTO t (id, n) VALUES (1, 1), (2, 2)""")
    agent.configure({"t": mirror("t", "t:{twice}:{id}")}).once()
    db.sql("UPDATE t SET n = 5 WHERE id = 1; DELETE FROM t WHERE id = 2")
    assert catch_up(db, agent) == 0
    assert keys(redis_server) == {"t:10:1": {"id": 1, "n": 5, "twice": 10, "thrice": 15}}


def test_a_document_moves_with_its_id_and_its_routing(db, agent, opensearch):
    db.sql(BOOKS)
    output = {"id": "b{id}", "routing": "{state}", "settings": {"number_of_shards": 2}}
    with agent.configure({"book": index("book", output)}).running():
        for change in "state = id", "state = NULL", "state = 'x', id = id + 3", "state = 'y'":
            db.sql(f"UPDATE book SET {change}")
            agent.wait()
            assert documents(opensearch, "book") == selected(db, "SELECT * FROM book", "b{id}")
    assert opensearch.client.exists(index="book", id="b4", routing="y")


def test_when_changed_narrows_invalidation_to_its_columns_and_the_key(db, agent, redis_server):
    db.sql(BOOKS)
    narrow = invalidation("book", "narrow:{id}", "isbn:{isbn}", when_changed=["copies"])
    agent.configure({"narrow": narrow, "wide": invalidation("book", "wide:{id}") | {"fields": ["id"]}}).once()
    cache(redis_server, "narrow:1", "narrow:2", "narrow:3", "isbn:a", "isbn:b", "isbn:c", "wide:1", "wide:4")
    db.sql(
        "UPDATE book SET secret = 1; UPDATE book SET copies = 1 WHERE id = 2; UPDATE book SET isbn = 'c' WHERE id = 3"
    )
    agent.once()
    assert cached(redis_server) == {"narrow:1", "isbn:a", "wide:4"}


def test_a_table_without_a_key_can_invalidate(db, agent, redis_server):
    db.sql("CREATE TABLE vote (book INT); INSERT INTO vote VALUES (1), (1), (2)")
    agent.configure({"vote": invalidation("vote", "votes:{book}")}).once()
    cache(redis_server, "votes:1", "votes:2", "votes:3")
    db.sql("UPDATE vote SET book = 3 WHERE book = 1 LIMIT 1")
    agent.once()
    assert cached(redis_server) == {"votes:2"}


def test_a_first_start_sweeps_the_keys_that_it_owns_unless_told_to_start_now(db, agent, redis_server):
    db.sql(BOOKS)
    cache(redis_server, "swept:1", "swept:99", "swept:top", "spared:1")
    rules = {"swept": invalidation("book", "swept:{id}"), "spared": invalidation("book", "spared:{id}", start="now")}
    agent.configure(rules).once()
    assert cached(redis_server) == {"swept:top", "spared:1"}


def test_a_row_passes_between_rules_that_share_an_index_and_a_template(db, agent, opensearch, redis_server):
    db.sql(BOOKS)
    to = [{"sink": "search", "index": "book", "id": "{id}"}, {"sink": "cache", "string": "{id}"}]
    stocked = {"table": "book", "where": "copies > 0", "fields": ["copies"], "to": to}
    with agent.configure({"stocked": stocked, "sold": stocked | {"where": "copies = 0", "fields": ["id"]}}).running():
        db.sql("UPDATE book SET copies = 2 - copies WHERE id < 3")
        agent.wait()
    assert documents(opensearch, "book") == keys(redis_server) == {"1": {"id": 1}, "2": {"copies": 2}, "3": {"id": 3}}


@pytest.mark.parametrize("image", ["FULL", "MINIMAL"])
def test_a_row_that_moves_to_another_table_with_the_same_keys_keeps_its_entry(db, agent, redis_server, image):
    db.sql(f"{BOOKS}; CREATE TABLE book_old LIKE book; CREATE TABLE lost LIKE book")
    rules = {"books": mirror("book*", "b:{id}", where="secret = 0"), "lost": mirror("lost", "b:{id}", fields=["id"])}
    agent.configure(rules).once()
    db.sql(f"""
        SET binlog_row_image = {image};
        INSERT INTO book_old SELECT * FROM book WHERE id = 1; INSERT INTO lost SELECT * FROM book WHERE id = 2""")
    agent.once()
    db.sql(f"SET binlog_row_image = {image}; UPDATE book SET secret = 1 WHERE id = 2; DELETE FROM book WHERE id <> 2")
    agent.once()
    assert keys(redis_server) == selected(db, "SELECT * FROM book_old", "b:{id}") | {"b:2": {"id": 2}}
    assert not reconciled(agent)


def test_a_changed_rule_is_reconciled_alone_and_a_removed_one_leaves_its_data(db, agent, redis_server):
    db.sql(BOOKS)
    same = {"same": mirror("book")}
    agent.configure(same | {name: mirror("book", f"{name}:{{id}}") for name in ("edited", "removed")}).once()
    agent.configure(same | {"edited": mirror("book", "new:{id}", where="id = 1", fields=["id"])}).once()
    removed = selected(db, "SELECT * FROM book", "removed:{id}")
    assert keys(redis_server) == mirrored(db, "book") | removed | {"new:1": {"id": 1}}
    assert reconciled(agent) == {"edited"}


def test_rules_that_dont_fit_are_refused_with_line_and_fix_and_nothing_is_written(db, agent, redis_server):
    db.sql(f"{BOOKS}; CREATE TABLE heap (n INT); CREATE VIEW shelf AS SELECT * FROM book")
    # By the text on the line that must be blamed: the rule, and the fix.
    faults = {
        "- stat": (mirror("book", fields=["id", "stat"]), "did you mean `state`"),
        "where: copeis": (mirror("book", where="copeis > 0"), "did you mean `copies`"),
        "where: id < NOW": (mirror("book", where="id < NOW()"), "NOW"),
        "table: boook": (mirror("boook"), "did you mean `book`"),
        "table: shelf": (mirror("shelf"), "view"),
        "table: heap": (mirror("heap", "heap:{n}"), "add a primary key"),
        "k:{state}": (mirror("book", "k:{state}"), "add {id}"),
        "when_changed": (invalidation("book", "c:{id}", when_changed=["isdn"]), "did you mean `isbn`"),
    }
    agent.configure({"fine": mirror("book")} | {f"bad{n}": rule for n, (rule, _) in enumerate(faults.values())})
    said = dict(re.findall(r"shop\.yaml:(\d+): (.*)", agent.once(status=2).stderr))
    lines = agent.file.read_text().splitlines()
    for text, (_, fix) in faults.items():
        (number,) = (number for number, line in enumerate(lines, 1) if text in line)
        assert fix in said[str(number)]
    assert redis_server.client.dbsize() == 0
