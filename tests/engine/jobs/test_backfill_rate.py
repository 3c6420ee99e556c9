"""`backfill_rows_per_second` paces the copy, by a clock that the test moves."""

from types import SimpleNamespace

from binsync.engine.jobs.throttle import Pace


def rows_read(pace, clock, until):
    count = 0
    while clock.now < until:
        while pace.allows(clock.now):
            count += (rows := pace.chunk_rows)
            pace.note(rows, clock.now, 0.001)
        clock.now += 0.1
    return count


def test_the_limit_holds_and_a_pause_earns_no_burst():
    for rate in 1, 7, 5000, 100_000:
        pace, clock = Pace(rate, most_rows=3000), SimpleNamespace(now=1000.0)
        assert 99 * rate <= rows_read(pace, clock, 1100) <= 101 * rate + 1
        clock.now += 3600
        assert rows_read(pace, clock, clock.now + 10) <= 11 * rate


def test_a_limited_backfill_asks_for_small_chunks(agent, db, redis_server):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3), (4), (5), (6), (7)")
    rule = {"table": "t", "fields": "id", "to": [{"sink": "cache", "string": "t:{id}"}]}
    agent.configure({"t": rule}, source={"url": db.url, "backfill_rows_per_second": 10}).once()
    assert agent.events("copying")[0]["rows"] == 2
    assert len(redis_server.client.keys("t:*")) == 7
