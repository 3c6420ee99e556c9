import contextlib
import os
import threading

import pytest

from binsync.sandbox import MysqlServer
from tests.agent import TIMEOUT, documents, keys, rows_read
from tests.conftest import Database
from tests.engine.oracle import numbers, through
from tests.faults import Proxy, eventually, in_background
from tests.scenes import GATED, await_warning, rule, write_module

VERSION = os.environ.get("BINSYNC_TEST_MYSQL", "8.4")
CACHE = [{"sink": "cache", "string": "t:{id}"}, {"sink": "cache", "invalidate": "page:{id}"}]


def reset_binlog(server):
    server.sql("RESET MASTER" if server.version in ("8.0", "mariadb") else "RESET BINARY LOGS AND GTIDS")


def configure(agent, *urls, to=CACHE):
    agent.configure({"t": {"table": "t", "fields": "*", "to": to}}, source={"url": list(urls)})


def values(redis_server):
    return {row["id"]: row["v"] for key, row in keys(redis_server).items() if key.startswith("t:")}


def causes(agent, event):
    return [each["cause"] for each in agent.events(event)]


@pytest.fixture(scope="module")
def pair():
    with MysqlServer(VERSION) as first, MysqlServer(VERSION) as second:
        yield first, second


@pytest.fixture
def mysql(pair):
    """The primary. Each test starts with two servers that have no history."""
    for server in pair:
        server.promote()
        reset_binlog(server)
        if server.mariadb:
            server.sql("SET GLOBAL gtid_slave_pos = ''")
    pair[1].replicate_from(pair[0])
    return pair[0]


@pytest.fixture
def replica(pair, db):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(20)); INSERT INTO t VALUES (1, 'a'), (2, 'a')")
    pair[1].catch_up(db.server)
    return Database(pair[1], db.name)


@pytest.fixture
def link(mysql):
    with Proxy(mysql.port) as proxy:
        yield proxy


def test_a_replica_can_be_the_source(db, replica, agent, redis_server):
    configure(agent, replica.url)
    with agent.running():
        db.sql("UPDATE t SET v = 'b' WHERE id = 1; DELETE FROM t WHERE id = 2")
        replica.server.catch_up(db.server)
        agent.wait()
    assert values(redis_server) == {1: "b"}
    assert rows_read(replica)


def test_a_clean_failover_goes_on_with_the_next_server_listed_and_reads_no_table(
    db, replica, link, agent, redis_server, opensearch
):
    configure(agent, through(link, db), replica.url, to=[*CACHE, {"sink": "search", "index": "t"}])
    with agent.running():
        db.sql("INSERT INTO t VALUES (3, 'a')")
        agent.wait()
        replica.server.catch_up(db.server)
        redis_server.client.set("page:1", "cached")
        read = rows_read(replica)
        link.cut()
        replica.server.promote()
        replica.sql("INSERT INTO t VALUES (4, 'b')")
        agent.wait()
    assert rows_read(replica) == read
    assert values(redis_server) == {1: "a", 2: "a", 3: "a", 4: "b"}
    assert documents(opensearch, "t").keys() == {"1", "2", "3", "4"}
    assert redis_server.client.exists("page:1")


def test_a_failover_within_a_large_transaction_costs_no_copy_and_no_wipe(db, replica, link, agent, redis_server):
    rows, client = 40_000, redis_server.client
    write_module(agent, "gated", GATED)
    mirror = rule(*CACHE, {"sink": "cache", "stream": "changes"}, transform="gated:shape")
    with agent.configure({"t": mirror}, source={"url": [through(link, db), replica.url]}).running():
        client.set("page:1", "cached")
        (gate := agent.file.with_name("gate")).write_text(str(rows))
        db.sql(f"INSERT INTO t SELECT n, REPEAT('v', 20) FROM {numbers(rows)} WHERE n > 2 ORDER BY n")
        await_warning(agent, "cache", "Retry")
        assert client.exists("t:3") and not client.exists(f"t:{rows}")
        replica.server.catch_up(db.server)
        link.cut()
        replica.server.promote()
        gate.unlink()
        agent.wait()
    assert (len(agent.events("reconciling")), client.get("page:1")) == (1, b"cached")
    assert client.exists(*(f"t:{id}" for id in range(1, rows + 1))) == rows
    since_gap = client.xrevrange("changes", count=rows - 1)
    assert [item[b"op"] for _, item in since_gap] == [b"insert"] * (rows - 2) + [b"gap"]


def test_a_new_primary_is_found_while_the_old_one_stays_up_and_silent(db, replica, agent, redis_server):
    configure(agent, db.url, replica.url)
    with agent.running():
        replica.server.promote()
        replica.sql("UPDATE t SET v = 'b'")
        agent.wait()
    assert values(redis_server) == {1: "b", 2: "b"}


@pytest.mark.parametrize("lost", [False, True])
def test_a_name_is_followed_to_its_new_server_while_the_old_one_stays_up(db, replica, link, agent, redis_server, lost):
    configure(agent, through(link, db))
    with agent.running():
        replica.server.promote()
        if lost:
            db.sql("UPDATE t SET v = 'lost'")
            agent.wait()
        else:
            replica.sql("UPDATE t SET v = 'b'")
        link.retarget(replica.server.port)
        agent.wait()
    assert values(redis_server) == dict(replica.sql("SELECT * FROM t"))
    assert len(agent.events("reconciling")) == 1 + lost


def test_what_a_failover_lost_is_taken_out_of_the_sinks(db, replica, link, agent, redis_server, opensearch):
    configure(agent, through(link, db), replica.url, to=[*CACHE, {"sink": "search", "index": "t"}])
    with agent.running():
        replica.server.sql("STOP REPLICA")
        db.sql("INSERT INTO t VALUES (3, 'lost'); UPDATE t SET v = 'lost' WHERE id = 1; DELETE FROM t WHERE id = 2")
        agent.wait()
        redis_server.client.set("page:1", "lost")
        link.cut()
        replica.server.promote()
        replica.sql("INSERT INTO t VALUES (4, 'b')")
        agent.wait()
    rows = [{"id": 1, "v": "a"}, {"id": 2, "v": "a"}, {"id": 4, "v": "b"}]
    assert keys(redis_server) == {f"t:{row['id']}": row for row in rows}
    assert documents(opensearch, "t") == {str(row["id"]): row for row in rows}


def test_wait_does_not_wait_for_transactions_that_a_failover_lost(db, replica, link, agent, redis_server):
    configure(agent, through(link, db), replica.url)
    agent.once()
    replica.server.sql("STOP REPLICA")
    db.sql("UPDATE t SET v = 'lost'")
    asked, done = link.connections, threading.Event()
    in_background(lambda: (agent.wait(), done.set()))
    eventually(lambda: link.connections > asked + 1)
    link.cut()
    replica.server.promote()
    agent.start()
    assert done.wait(TIMEOUT)
    assert values(redis_server) == {1: "a", 2: "a"}


def test_a_replica_that_is_behind_is_waited_for_though_it_has_writes_of_its_own(db, replica, link, agent, redis_server):
    configure(agent, through(link, db), replica.url)
    with agent.running():
        replica.server.sql(f"STOP REPLICA; {'SET gtid_domain_id = 9;' * db.server.mariadb} CREATE DATABASE upkeep")
        db.sql("UPDATE t SET v = 'b'")
        eventually(lambda: values(redis_server) == {1: "b", 2: "b"})
        link.cut()
        eventually(lambda: any("yet to catch up" in cause for cause in causes(agent, "waiting")))
        assert values(redis_server) == {1: "b", 2: "b"}
        db.sql("UPDATE t SET v = 'c' WHERE id = 1")
        replica.server.sql("START REPLICA")
        replica.server.catch_up(db.server)
        agent.wait()
    assert values(redis_server) == {1: "c", 2: "b"}
    assert causes(agent, "reconciling") == ["first start"]


def test_an_old_primary_that_rejoins_with_lost_transactions_is_not_gone_back_to(db, replica, link, agent, redis_server):
    configure(agent, replica.url, db.url)
    replica.server.promote()
    db.sql("UPDATE t SET v = 'lost'; SET GLOBAL read_only = ON")
    with agent.running():
        assert values(redis_server) == {1: "a", 2: "a"}
    assert len(agent.events("following")) == 1


def test_a_silent_connection_is_noticed_by_its_missing_heartbeat(db, replica, link, agent, redis_server):
    configure(agent, through(link, db))
    with agent.running():
        link.blackhole()
        db.sql("UPDATE t SET v = 'b'")
        eventually(lambda: any("no heartbeat" in cause for cause in causes(agent, "waiting")))
        link.heal()
        agent.wait()
    assert values(redis_server) == {1: "b", 2: "b"}


def test_a_damaged_byte_on_the_wire_gives_no_wrong_row_and_loses_none(db, replica, link, agent, redis_server):
    def damage(block):
        """One byte of the packet that holds the row."""
        start = 0
        while (end := start + 4 + int.from_bytes(block[start : start + 3], "little")) <= block.find(text.encode()):
            start = end
        if text.encode() not in block:
            return block
        link.alter, changed = None, bytearray(block)
        changed[start + place if place >= 0 else end + place] ^= bits
        return bytes(changed)

    configure(agent, through(link, db))
    # The packet's size and status; the event's type, size and table; the row; the checksum.
    places = [(0, 1), (0, 0x20), (1, 1), (2, 0x10), (4, 1), (4, 0xFE), (4, 0xFF), (9, 1), (14, 1), (24, 1), (-5, 1)]
    with agent.running():
        for number, (place, bits) in enumerate([*places, (-1, 1)], 3):  # noqa: B007
            text, link.alter = f"row number {number}", damage
            db.sql("INSERT INTO t VALUES (%s, %s)", [number, text])
            assert eventually(lambda number=number: values(redis_server).get(number)) == text
            assert link.alter is None
    assert values(redis_server) == dict(db.sql("SELECT * FROM t"))
    assert causes(agent, "reconciling") == ["first start"]
    assert not any("no heartbeat" in cause for cause in causes(agent, "waiting"))
    assert "row number" not in agent.log


@contextlib.contextmanager
def commits_held(server):
    """Semi-synchronous replication with no replica to answer: a commit is logged and sent, and then waits."""
    prefix = "rpl_semi_sync_master" if server.mariadb else "rpl_semi_sync_source"
    if not server.mariadb:
        server.sql(f"INSTALL PLUGIN {prefix} SONAME 'semisync_source.so'")
    server.sql(f"SET GLOBAL {prefix}_wait_point = AFTER_SYNC, {prefix}_timeout = 60000, {prefix}_enabled = ON")
    try:
        yield
    finally:
        server.sql(f"SET GLOBAL {prefix}_enabled = OFF")


def test_a_key_is_invalidated_only_once_the_commit_is_visible(db, replica, link, agent, redis_server):
    def note(block):
        if since_event or b"not yet visible" in block:
            since_event.append(block)
        return block

    since_event, link.alter = [], note
    replica.server.sql("STOP REPLICA")
    configure(agent, through(link, db))
    with agent.running():
        with commits_held(db.server):
            redis_server.client.set("page:1", "old")
            writer = in_background(db.sql, "UPDATE t SET v = 'not yet visible' WHERE id = 1")
            eventually(lambda: len(since_event) > 3)
            assert db.sql("SELECT v FROM t WHERE id = 1") == (("a",),)
            assert redis_server.client.exists("page:1")
        writer.join()
        agent.wait()
    assert not redis_server.client.exists("page:1")
