from tests.agent import documents, keys, rows_read

EVERYWHERE = [{"sink": "search", "index": "t"}, {"sink": "cache", "string": "t:{id}"}]


def test_backfills_then_follows_then_resumes_without_reading_the_table(db, agent, opensearch, redis_server):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1), (2, 2)")
    agent.configure({"t": {"table": "t", "fields": "*", "to": EVERYWHERE}})
    with agent.running():
        db.sql("UPDATE t SET n = 7 WHERE id = 1")
        agent.wait()
        assert documents(opensearch, "t") == {"1": {"id": 1, "n": 7}, "2": {"id": 2, "n": 2}}
    db.sql("DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (3, NULL)")
    read = rows_read(db)
    agent.once()
    assert rows_read(db) == read
    assert documents(opensearch, "t") == {"1": {"id": 1, "n": 7}, "3": {"id": 3, "n": None}}
    assert keys(redis_server) == {"t:1": {"id": 1, "n": 7}, "t:3": {"id": 3, "n": None}}
