import contextlib
import itertools
import json
import os
import pty
import random
import signal
import subprocess
import threading
import tracemalloc

import pytest

from binsync.admin.verify.report import LISTED
from binsync.admin.verify.verifier import verify_lane
from binsync.config.loading import load
from binsync.engine.readback import sampling
from binsync.errors import BinsyncError
from binsync.model.checkpoint import Lease
from binsync.model.lane_id import LaneId
from binsync.sinks.contents import document_mismatch
from binsync.sinks.redis.contents import RedisContents
from tests.agent import documents, keys, kill, rows_read
from tests.terminals import rest_of

CACHE, SEARCH = {"sink": "cache", "string": "t:{id}"}, {"sink": "search", "index": "t"}
UNLOGGED = "SET sql_log_bin = 0; "


class Silent:
    def advance(self, step, done, total):
        pass

    def wait(self, reason):
        pass


def verify(agent, lane="cache", rules=None, sample=None):
    """In this process, which is quicker."""
    report = verify_lane(load(agent.file), LaneId(lane), rules, sample, Silent())
    assert not report.error
    return report


def found(report):
    return {(rule.rule, d.kind, d.entry, *d.fields) for rule in report.rules for d in rule.differences}


def numbers(count):
    digit = " UNION ".join(f"SELECT {n} AS d" for n in range(10))
    places = range(len(str(count - 1)))
    total, tables = " + ".join(f"{10**p} * t{p}.d" for p in places), ", ".join(f"({digit}) t{p}" for p in places)
    return f"(SELECT n FROM (SELECT 1 + {total} AS n FROM {tables}) every WHERE n <= {count}) numbers"


def fill(db, agent, count, to=(CACHE,)):
    db.sql(f"CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t SELECT n, 0 FROM {numbers(count)}")
    db.sql("ANALYZE TABLE t")
    agent.configure({"t": {"table": "t", "fields": "*", "to": list(to)}})


def put(opensearch, index, name, text, **query):
    connection = opensearch.client.transport.get_connection()
    connection.perform_request("PUT", f"/{index}/_doc/{name}", query, text.encode())


def test_reports_unlogged_writes_and_tampering_without_writing_and_then_repairs(db, agent, opensearch, redis_server):
    db.sql(f"""CREATE TABLE t (id INT PRIMARY KEY, name TEXT, price DECIMAL(30, 2), n INT, shown INT, extra JSON);
        INSERT INTO t SELECT n, 'a', 12345678901234567890.10, 1, n < 20, '1' FROM {numbers(20)};
        UPDATE t SET extra = '[{{"_index": "t", "_source": 1}}]' WHERE id = 15;
        CREATE TABLE u (id INT PRIMARY KEY); INSERT INTO u VALUES (1)""")
    # The sandbox's Elasticsearch can't make the mapping of a long number.
    plain = SEARCH | {"mappings": {"properties": {"price": {"type": "double"}}}}
    to = [CACHE, plain if opensearch.key == "elasticsearch" else SEARCH]
    agent.configure(
        {
            "t": {"table": "t", "where": "shown = 1", "fields": ["name", "price", "n", "extra"], "to": to},
            "u": {"table": "u", "fields": "*", "to": [{"sink": "cache", "string": "u:{id}"}]},
            "pages": {"table": "t", "to": [{"sink": "cache", "invalidate": "page:{id}"}]},
        }
    ).once()
    clean = agent.call("verify").stdout
    assert "cache: pages: it only invalidates" in clean and "search: t: 20 rows, 19 documents, no differences" in clean
    right = keys(redis_server)

    db.sql(f"""{UNLOGGED} UPDATE t SET name = 'secret' WHERE id = 1; DELETE FROM t WHERE id = 2;
        UPDATE t SET shown = 0 WHERE id = 3; UPDATE t SET shown = 1 WHERE id = 20""")
    tampered = {
        4: '{"name":"a","price":12345678901234567890.11,"n":1,"extra":1}',
        5: '{"name":"a","price":12345678901234567890.10,"n":1,"extra":true}',
        6: '{"name":"a","price":12345678901234567890.10,"n":1,"added":null}',
        7: '{ "extra": 1, "n": 1, "price": 12345678901234567890.10, "name": "\\u0061" }',
        99: "{}",
    }
    for number, text in tampered.items():
        redis_server.client.set(f"t:{number}", text)
        put(opensearch, "t", number, text)
    opensearch.client.delete(index="t", id="8")
    redis_server.client.delete("t:8", "t:9")
    redis_server.client.hset("t:9", "name", "a")
    redis_server.client.sadd("t:98", "a")
    redis_server.client.mset({"t:10": b"\xff", "t:count": "7", "page:1": "cached", "page:15": "cached"})

    def writes():
        indexing = opensearch.client.indices.stats(index="*", expand_wildcards="all")["_all"]["primaries"]["indexing"]
        changes = redis_server.client.info("persistence")["rdb_changes_since_last_save"]
        return indexing["index_total"], indexing["delete_total"], changes, db.sql("SHOW BINARY LOGS")

    before = writes()
    text, result = agent.call("verify", status=1).stdout, agent.json("verify", status=1)
    assert writes() == before
    assert "stale     row 1 (t:1): name\n" in text and "orphaned  t/99\n" in text
    assert "secret" not in text + json.dumps(result)
    both = {("stale", "1", "name"), ("stale", "4", "price"), ("stale", "5", "extra"), ("stale", "6", "extra", "added")}
    both |= {("missing", "8"), ("missing", "20"), ("orphaned", "2"), ("orphaned", "3"), ("orphaned", "99")}
    cache, search = (
        {(d["kind"], d["entry"].removeprefix("t:"), *d["fields"]) for r in lane["rules"] for d in r["differences"]}
        for lane in result["lanes"]
    )
    assert (cache, search) == (both | {("stale", "9"), ("stale", "10"), ("orphaned", "98")}, both)
    assert not result["ok"] and not any(lane["unconfirmed"] for lane in result["lanes"])
    agent.call("verify", "u")
    assert "writes nothing there" in agent.call("verify", "u", "--lane", "search", status=2).stderr

    agent.log_file.write_text("")
    assert agent.call("verify", "--repair").stdout.endswith("Repaired.\n")
    assert not agent.events("reconciling")
    rows = {str(n): right["t:1"] for n in range(4, 21)} | {"1": right["t:1"] | {"name": "secret"}, "15": right["t:15"]}
    assert documents(opensearch, "t") == rows
    others = {"u:1": {"id": 1}, "t:count": "7", "page:15": "cached"}
    assert keys(redis_server) == {f"t:{n}": row for n, row in rows.items()} | others


def test_minds_routing_shared_indices_dead_letters_and_a_missing_index(db, agent, opensearch):
    db.sql("""CREATE TABLE shops (id INT PRIMARY KEY); INSERT INTO shops VALUES (1), (2);
        CREATE TABLE a_1 (id INT PRIMARY KEY, shop INT, FOREIGN KEY (shop) REFERENCES shops (id) ON DELETE CASCADE);
        CREATE TABLE a_2 LIKE a_1; INSERT INTO a_1 VALUES (1, 1), (2, 2), (3, 1); INSERT INTO a_2 VALUES (1, 1);
        CREATE TABLE b (x CHAR(9), y INT, code TEXT, PRIMARY KEY (x, y)); INSERT INTO b VALUES ('%:', 1, '7')""")
    routed = {"sink": "search", "index": "all", "id": "{_table}:{id}", "routing": "{shop}"}
    numeric = {"sink": "search", "index": "b", "mappings": {"properties": {"code": {"type": "long"}}}}
    hidden = {"sink": "search", "index": "bare", "mappings": {"_source": {"excludes": ["code"]}}}
    agent.configure(
        {
            "a": {"table": "a_*", "where": "shop > 0", "fields": "*", "to": [routed]},
            "shops": {"table": "shops", "fields": "*", "to": [{"sink": "search", "index": "all", "id": "shop:{id}"}]},
            "b": {"table": "b", "fields": "*", "to": [numeric, hidden]},
        }
    )
    with agent.running():
        report = verify(agent, "search")
        assert report.is_clean() and [rule.rule for rule in report.rules] == ["a", "shops", "b"]
        assert "only the presence" in report.notes[0]

        db.sql(f"{UNLOGGED} UPDATE a_1 SET shop = 2 WHERE id = 1; DELETE FROM a_2; UPDATE b SET code = '8'")
        db.sql("INSERT INTO b VALUES ('bad', 2, 'not a number')")
        report = verify(agent, "search")
        assert {(d.kind, d.entry, d.routing) for d in report.rules[0].differences} == {
            *(("missing", "a_1:1", "2"), ("orphaned", "a_1:1", "1"), ("orphaned", "a_2:1", "1"))
        }
        assert [(d.kind, d.key, d.dead_letter) for d in report.rules[2].differences] == [
            *(("stale", ("%:", "1"), False), ("missing", ("bad", "2"), True))
        ]
        assert verify(agent, "search", ["shops"]).is_clean()

        output = agent.call("verify", "--repair", status=1).stdout
        assert "(b/bad:2): a dead letter" in output and "Not all is repaired" in output and "not a number" not in output
        assert found(verify(agent, "search")) == {("b", "missing", "bad:2")}
    opensearch.client.indices.delete(index="all-binsync-*")
    report = verify(agent, "search", ["shops"])
    assert found(report) == {("shops", "missing", "shop:1"), ("shops", "missing", "shop:2")}
    assert report.notes == ["the index `all` does not exist"]


def test_finds_the_row_behind_any_template_and_spares_other_rules_keys(db, agent, redis_server):
    db.sql("""CREATE TABLE t (id BINARY(16) PRIMARY KEY, a VARCHAR(9), b VARCHAR(9), live INT, n BIGINT, UNIQUE (a, b));
        INSERT INTO t VALUES (UNHEX(MD5(1)), 'x:y', 'z', 1, 1), (UNHEX(MD5(2)), 'p', 'q:é', 0, 2);
        CREATE TABLE u (name VARCHAR(9) PRIMARY KEY, n INT); INSERT INTO u VALUES ('é', 1)""")
    uuid = "HEX(id)" if db.server.mariadb else "BIN_TO_UUID(id, 1)"

    def rule(template, *fields, table="t", **more):
        return {"table": table, "fields": ["n", *fields], "to": [{"sink": "cache", "string": template}], **more}

    rules = {
        "live": rule("k:{a}:{b}", where="live = 1"),
        "old": rule("k:{a}:{b}", where="live = 0"),
        "uuid": rule("id:{code}", f"{uuid} AS code"),
        "hex": rule("u:{code}", "HEX(name) AS code", table="u"),
        "sum": rule("sum:{id}", "n + 9223372036854775806 AS big"),
    }
    agent.configure(rules).once()
    assert verify(agent, rules=["live"]).is_clean()
    (failing,) = verify(agent, rules=["sum"]).rules[0].differences
    assert (failing.kind, failing.dead_letter) == ("missing", True)

    db.sql(f"{UNLOGGED} UPDATE t SET n = 0; UPDATE u SET n = 0")
    redis_server.client.set(b"k:\xff:\x1b", "{}")
    report = verify(agent, rules=["live", "old", "uuid", "hex"])
    assert [(r.missing, r.stale, r.orphaned) for r in report.rules] == [(0, 1, 1), (0, 1, 0), (0, 2, 0), (0, 1, 0)]
    assert "orphaned  k:\\udcff:\\x1b\n" in agent.call("verify", "live", status=1).stdout


def test_a_paused_rule_is_not_vouched_for_and_keeps_its_keys(db, agent, redis_server):
    fill(db, agent, 2)
    db.sql("CREATE TABLE u (id INT PRIMARY KEY, n INT); INSERT INTO u VALUES (7, 7)")
    agent.configure({name: {"table": name, "fields": ["n"], "to": [CACHE]} for name in "tu"}).once()
    db.sql("ALTER TABLE u DROP n")
    agent.once(status=1)
    output = agent.call("verify", status=1).stdout
    assert "cache: u: paused" in output and "cache: t: 2 rows, 2 documents, no differences" in output
    redis_server.client.delete("t:1")
    agent.call("verify", "t", "--repair")
    assert keys(redis_server).keys() == {"t:1", "t:2", "t:7"}


def test_never_repairs_from_a_server_with_another_history(db, agent, redis_server):
    fill(db, agent, 2)
    agent.once()
    checkpoint = json.loads(redis_server.client.hget("binsync:shop:cache:state", "checkpoint"))
    stranger = "11111111-1111-1111-1111-111111111111"
    checkpoint |= {"server": stranger, "position": {"gtids": f"{stranger}:1-9"}}
    redis_server.client.hset("binsync:shop:cache:state", "checkpoint", json.dumps(checkpoint))
    db.sql("DELETE FROM t")
    assert "lacks the history" in agent.call("verify", "--repair", status=1).stderr
    assert len(keys(redis_server)) == 2


def test_says_how_far_behind_a_lane_is_whose_agent_died(db, agent):
    fill(db, agent, 2)
    process = agent.start()
    agent.wait()
    kill(process)
    db.sql("UPDATE t SET n = 1 WHERE id = 1; DELETE FROM t WHERE id = 2")
    output = agent.call("verify", status=1).stdout
    assert "1 stale, 1 orphaned" in output and "no agent is running, and it is 2 transactions behind" in output


def test_takes_a_dead_agents_last_outage_for_no_lag(db, agent, redis_server):
    fill(db, agent, 2)
    process = agent.start()
    agent.wait()
    kill(process)
    lease = Lease.decode(redis_server.client.hget("binsync:shop:cache:state", "lease"))
    lease.waiting, lease.renewed_at = "MySQL is down", lease.renewed_at - 3600
    redis_server.client.hset("binsync:shop:cache:state", "lease", lease.encode())
    db.sql("UPDATE t SET n = 1 WHERE id = 1")
    assert verify(agent).hindrance == "no agent"


def test_waits_for_a_lane_that_lags(db, agent):
    fill(db, agent, 2)
    with agent.running() as process:
        kill(process, signal.SIGSTOP)
        db.sql("UPDATE t SET n = 1 WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (3, 3)")
        waking = Silent()
        waking.wait = lambda _: kill(process, signal.SIGCONT)
        report = verify_lane(load(agent.file), LaneId("cache"), None, None, waking)
        assert report.is_clean() and not report.unsettled


@contextlib.contextmanager
def busy_writer(db, statements):
    stop = threading.Event()

    def write():
        with db.connect() as connection, connection.cursor() as cursor:
            for statement in itertools.takewhile(lambda _: not stop.wait(0.005), itertools.cycle(statements)):
                cursor.execute(statement)
                connection.commit()

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
        assert writer.is_alive()
    finally:
        stop.set()
        writer.join()


@pytest.mark.parametrize("output", [CACHE, SEARCH], ids=["cache", "search"])
def test_live_writes_raise_no_false_alarm_and_hide_no_difference(db, agent, output):
    fill(db, agent, 500, [output])
    db.sql("""CREATE TABLE parents (id INT PRIMARY KEY); ALTER TABLE t ADD parent INT,
        ADD FOREIGN KEY (parent) REFERENCES parents (id) ON DELETE CASCADE""")
    churn = [
        "UPDATE t SET n = 1 - n WHERE id <= 50",
        "INSERT INTO t (id) VALUES (601), (602)",
        "UPDATE t SET n = n + 1 WHERE id BETWEEN 51 AND 99",
        "DELETE FROM t WHERE id IN (601, 602)",
    ]
    cascades = ["INSERT INTO parents VALUES (1)", "INSERT INTO t VALUES (700, 0, 1)", "DELETE FROM parents"]
    with agent.running():
        db.sql(f"{UNLOGGED} UPDATE t SET n = 5 WHERE id = 300")
        with busy_writer(db, churn):
            for _ in range(3):
                report = verify(agent, output["sink"])
                assert [(d.kind, d.key) for d in report.rules[0].differences] == [("stale", ("300",))]
                assert not report.unconfirmed
        db.sql("UPDATE t SET n = 6 WHERE id = 300")
        with busy_writer(db, cascades):
            assert found(verify(agent, output["sink"])) == set()


def test_a_row_that_changes_and_changes_back_around_every_look_is_only_counted(db, agent, monkeypatch):
    fill(db, agent, 2)
    compare = RedisContents.compare

    def between_two_changes(*arguments):
        db.sql("UPDATE t SET n = 1 WHERE id = 1")
        agent.wait()
        mismatches = compare(*arguments)
        db.sql("UPDATE t SET n = 0 WHERE id = 1")
        return mismatches

    with agent.running():
        monkeypatch.setattr(RedisContents, "compare", between_two_changes)
        report = verify(agent)
    assert report.is_clean() and report.unsettled == 1


def test_a_sample_is_spread_over_the_keys_and_reads_little(db, agent, opensearch, monkeypatch):
    monkeypatch.setattr(sampling, "random", random.Random(1))
    fill(db, agent, 6000)
    db.sql("""CREATE TABLE words (id CHAR(32) PRIMARY KEY, n INT); INSERT INTO words SELECT MD5(id), n FROM t;
        CREATE TABLE bytes (id BINARY(16) PRIMARY KEY, n INT); INSERT INTO bytes SELECT UNHEX(id), n FROM words;
        CREATE TABLE bunched LIKE t; INSERT INTO bunched SELECT * FROM t UNION SELECT 2000000000, 0;
        ANALYZE TABLE t, words, bytes, bunched""")
    names = "t", "words", "bytes", "bunched"
    rules = {
        name: {"table": name, "fields": "*", "to": [{"sink": "cache", "string": name + ":{id}"}]} for name in names
    }
    rules["t"]["to"].append(SEARCH)
    agent.configure(rules).once()
    assert verify(agent, sample=100).is_clean()

    db.sql(f"""{UNLOGGED} DELETE FROM t WHERE id <= 3000; UPDATE t SET n = 1 WHERE id > 5000;
        UPDATE words SET n = 1 WHERE id > 'c'; UPDATE bytes SET n = 1 WHERE id > x'c0';
        UPDATE bunched SET n = 1 WHERE id > 4500; ANALYZE TABLE t, words, bytes, bunched""")
    for lane, name in [("search", "t"), *(("cache", name) for name in names)]:
        before = rows_read(db)
        (rule,) = verify(agent, lane, [name], sample=100).rules
        assert 50 <= rule.rows <= 150 and 50 <= rule.entries <= 160
        assert 20 < rule.stale < 100 and (rule.orphaned > 15) == (name == "t")
        assert name == "bunched" or rows_read(db) - before < 1500


def test_memory_does_not_grow_with_the_differences(db, agent, redis_server):
    fill(db, agent, 4000)

    def peak():
        tracemalloc.start()
        (rule,) = verify(agent).rules
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return rule.missing, len(rule.differences), most

    *few, small = peak()
    db.sql(f"INSERT INTO t SELECT 4000 + n, 0 FROM {numbers(8000)}")
    *many, large = peak()
    assert (few, many) == ([4000, LISTED], [12_000, LISTED])
    assert large < 1.3 * small


def test_draws_a_bar_on_a_terminal_and_counts_what_it_does_not_list(db, agent, redis_server):
    fill(db, agent, 30)
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    done = subprocess.run(agent.command("verify"), stdout=subprocess.PIPE, stderr=theirs, text=True, env=environment)
    drawn = rest_of(ours, theirs)
    assert b"cache: t" in drawn and b"30/30" in drawn
    assert "missing   and 10 more" in done.stdout and "no agent has started it yet" in done.stdout


def test_a_lane_that_cant_catch_up_is_explained_by_verify_and_wait(db, agent, redis_server, monkeypatch):
    fill(db, agent, 2)
    rules = {name: {"table": "t", "fields": "*", "to": [CACHE | {"string": name + ":{id}"}]} for name in "tu"}
    redis_server.client.set("u:1", "a stranger's")
    with agent.running():
        agent.configure(rules)
        assert "restart the agent, and verify again" in agent.call("verify", status=1).stdout
    agent.once(status=1)
    said = agent.call("verify", status=1).stdout
    assert "the lane has stopped" in said and "resync --adopt" in said and "lag" not in said
    assert "2 rows, 2 documents expected, 1 missing" in said
    monkeypatch.setattr("binsync.admin.waiting.STOPPED_SECONDS", 0)
    with pytest.raises(BinsyncError, match=r"(?s)cache has stopped: .*would overwrite.*resync --adopt"):
        agent.wait(timeout=None)
    agent.call("resync", "--adopt")
    agent.wait(timeout=None)


def test_a_number_that_is_only_spelled_anew_is_named_only_if_nothing_else_differs():
    expected = b'{"name":"a","price":34.00}'
    changed = document_mismatch(expected, b'{"name":"b","price":34.0}')
    assert (changed.fields, changed.respelled) == (("name",), ("price",))
    assert document_mismatch(expected, b'{"name":"b","price":34.1}').fields == ("name", "price")
    assert document_mismatch(expected, b'{"name":"a","price":34.0}').fields == ("price",)
    assert not document_mismatch(expected, b'{"name":"a","price":34.0,"views":1}', kept=["views"])
