"""What changes while a comparison lists an index."""

import pytest

from binsync.config.loading import load
from binsync.errors import BinsyncError
from binsync.sinks.opensearch.contents import SearchContents
from tests.agent import documents, lane_in_process
from tests.scenes import INDEX, rule

TABLE = """CREATE TABLE t_1 (id INT PRIMARY KEY, v INT) PARTITION BY RANGE (id)
    (PARTITION old VALUES LESS THAN (2), PARTITION rest VALUES LESS THAN MAXVALUE);
    INSERT INTO t_1 VALUES (1, 1), (2, 2)"""


def compare_during(db, agent, monkeypatch, statement, is_applied):
    """The index is listed before the statement, and the lane gets the listing once it has applied that."""
    lane_in_process(load(agent.file), "search", once=True).run()
    db.sql("ALTER TABLE t_1 DROP PARTITION old")
    lane, entries_of, pending = (
        lane_in_process(load(agent.file), "search", True),
        SearchContents.entries_of,
        [statement],
    )

    def slowly(contents, name, tables):
        pages = list(entries_of(contents, name, tables))
        if pending:
            db.sql(pending.pop())
        while not is_applied(lane.activity.saved()):
            yield name, "t", []
        yield from pages

    monkeypatch.setattr(SearchContents, "entries_of", slowly)
    lane.run()


def test_a_document_that_gets_another_routing_meanwhile_stays(db, agent, opensearch, monkeypatch):
    def has_moved(_):
        return opensearch.client.get(index="t", id="2", routing="3")["_source"]["v"] == 3

    db.sql(TABLE)
    agent.configure({"t": rule(INDEX | {"routing": "{v}", "settings": {"number_of_shards": 1}}, table="t_1")})
    compare_during(db, agent, monkeypatch, "UPDATE t_1 SET v = 3", has_moved)
    assert documents(opensearch, "t") == {"2": {"id": 2, "v": 3}}


def test_a_table_that_is_paused_meanwhile_keeps_its_documents(db, agent, opensearch, monkeypatch):
    db.sql(f"{TABLE}; CREATE TABLE t_2 LIKE t_1")
    agent.configure({"t": rule(INDEX | {"id": "{_table}:{id}"}, table="t_*", fields=["id", "v"])})
    with pytest.raises(BinsyncError, match="is paused for"):
        compare_during(db, agent, monkeypatch, "ALTER TABLE t_1 DROP v", lambda saved: saved.rules["t"].paused_tables)
    assert "t_1:2" in documents(opensearch, "t")
