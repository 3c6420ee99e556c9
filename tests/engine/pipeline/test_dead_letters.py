from tests.agent import documents, keys, kill
from tests.scenes import INDEX, STRING, rule

BIG = 2**63 - 1


def listed(agent):
    return {(each["lane"], each["rule"], *each["key"]): each["reason"] for each in agent.json("dlq", "list")}


def test_rejected_rows_are_set_aside_until_they_are_good_or_gone(db, agent, opensearch, redis_server):
    long = "é" * 300
    db.sql("CREATE TABLE t (id VARCHAR(400) PRIMARY KEY, ip VARCHAR(50), n BIGINT)")
    db.sql(f"INSERT INTO t VALUES ('good', '::1', 1), ('ip', '::1', 1), ('sum', '::1', {BIG}), ('{long}', '::1', 1)")
    index = INDEX | {"mappings": {"properties": {"ip": {"type": "ip"}}}}
    process = agent.configure({"r": rule(index, STRING, fields=["ip", "n + 1 AS next"])}).start()
    agent.wait()
    db.sql("UPDATE t SET ip = 'SECRET' WHERE id = 'ip'; UPDATE t SET n = 2 WHERE id = 'good'")
    agent.wait()
    kill(process)
    letters = listed(agent)
    assert letters.keys() == {("cache", "r", "sum"), *(("search", "r", key) for key in ("sum", "ip", long))}
    assert "BIGINT" in letters["cache", "r", "sum"] and "512 bytes" in letters["search", "r", long]
    assert "field [ip]" in letters["search", "r", "ip"]
    assert documents(opensearch, "t") == {"good": {"ip": "::1", "next": 3}}
    assert keys(redis_server).keys() == {"t:good", "t:ip", f"t:{long}"}

    db.sql("SET sql_log_bin = 0; UPDATE t SET ip = '::2' WHERE id = 'ip'")
    agent.call("dlq", "retry", status=1)
    assert listed(agent).keys() == letters.keys() - {("search", "r", "ip")}
    assert documents(opensearch, "t")["ip"] == {"ip": "::2", "next": 2}

    db.sql(f"UPDATE t SET n = 5 WHERE id = 'sum'; DELETE FROM t WHERE id = '{long}'")
    with agent.running():
        assert listed(agent) == {}
        db.sql(f"UPDATE t SET n = {BIG} WHERE id IN ('good', 'ip')")
        agent.wait()
        assert documents(opensearch, "t").keys() == {"sum"} and keys(redis_server).keys() == {"t:sum"}
        db.sql("SET sql_log_bin = 0; UPDATE t SET n = 7 WHERE id = 'good'; DELETE FROM t WHERE id = 'ip'")
        agent.call("dlq", "retry")
        assert documents(opensearch, "t")["good"] == keys(redis_server)["t:good"] == {"ip": "::1", "next": 8}
    assert not any(value in agent.log for value in ("SECRET", str(BIG), "é", r"\u00e9"))


def test_a_key_cannot_forge_lines_or_drive_the_terminal(db, agent):
    key = "a\nb\x1b[2J\x9b"
    db.sql("CREATE TABLE t (id VARCHAR(50) PRIMARY KEY, n BIGINT); INSERT INTO t VALUES (%s, %s)", [key, BIG])
    assert "dlq list" in agent.configure({"r": rule(STRING, fields=["n + 1 AS next"])}).once().stderr
    (line,) = agent.call("dlq", "list").stdout.splitlines()
    assert line.isprintable() and "cache  r  key a" in line
    assert list(listed(agent)) == [("cache", "r", key)]


def test_a_document_too_large_for_a_small_heap_is_set_aside(agent, db, opensearch):
    db.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, body LONGTEXT); INSERT INTO t VALUES (1, REPEAT('a', 33 << 20)), (2, 'b')"
    )
    agent.configure({"t": {"table": "t", "fields": "*", "to": [{"sink": "search", "index": "t"}]}}).once()
    assert list(documents(opensearch, "t")) == ["2"]
    assert "larger than 32 MiB" in agent.call("dlq", "list").stdout
