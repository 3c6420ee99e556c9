"""A restart begins near its position in the binlog file, and gets just what it would have got without that."""

import contextlib
import random
import time

import pytest

from binsync.model.checkpoint import LogFile, Position
from binsync.source.binlog.client import Binlog
from binsync.source.binlog.shortcut import Shortcut
from binsync.source.protocol import LogUnavailable
from binsync.source.server.places import file_number
from binsync.source.server.server import Server
from tests.agent import TIMEOUT, keys
from tests.engine.oracle import MYSQL, only_on

STRANGER = "99999999-9999-9999-9999-999999999999"
BYTES_READ = (
    "SELECT sum_number_of_bytes_read FROM performance_schema.file_summary_by_event_name "
    "WHERE event_name = 'wait/io/file/sql/binlog'"
)


@pytest.fixture
def server(db):
    only_on(db, *MYSQL)
    db.sql("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, body MEDIUMBLOB)")
    with contextlib.closing(Server(db.address)) as server:
        yield server


def read_all(server, start):
    """Each position on the way to the log's end, with the entries that led to it."""
    goal, newest, steps = server.executed(), file_number(server.log_end()[0]), []
    deadline = time.monotonic() + TIMEOUT
    with contextlib.closing(Binlog(server, start)) as binlog:
        while not (binlog.file and binlog.file.number == newest and binlog.transactions.seen.covers(goal)):
            assert time.monotonic() < deadline
            steps.append((binlog.read(1), binlog.position()))
    return steps


def entries(server, start):
    return [entry for taken, _ in read_all(server, start) for entry in taken]


def after_a_row(db, server):
    start = Position(gtids=str(server.executed()))
    db.sql("INSERT INTO t (body) VALUES ('first')")
    return read_all(server, start)[-1][1]


def test_a_restart_has_the_server_read_only_what_is_new(db, server, agent, redis_server):
    agent.configure({"t": {"table": "t", "fields": ["id"], "to": [{"sink": "cache", "string": "t:{id}"}]}}).once()
    db.sql("INSERT INTO t (body) VALUES (REPEAT('x', 4000000));" * 20 + "INSERT INTO t (body) VALUES ('')")
    agent.once()
    agent.once()  # With nothing to do, it keeps the shortcut.
    before = db.sql(BYTES_READ)[0][0]
    db.sql("DELETE FROM t WHERE id = 21")
    agent.once()
    assert sorted(keys(redis_server)) == sorted(f"t:{id}" for id in range(1, 21))
    assert db.sql(BYTES_READ)[0][0] - before < 40_000_000  # Of 80. A look at the file's start reads some too.


@pytest.mark.parametrize("seed", range(3))
def test_each_position_gives_the_same_with_its_shortcut_and_without(db, server, seed):
    chance, row = random.Random(seed), "INSERT INTO t (body) VALUES (REPEAT('x', 90000));"
    scripts = [
        row,
        row,
        f"BEGIN; {row * 9} COMMIT",
        f"BEGIN; {row * 4} SAVEPOINT p; {row * 5} COMMIT",
        f"SET binlog_transaction_compression = ON; {row}",
        f"XA START 'x'; {row} XA END 'x'; XA PREPARE 'x'; FLUSH BINARY LOGS; XA COMMIT 'x'",
        "ALTER TABLE t COMMENT 'again'",
        "FLUSH BINARY LOGS",
    ]
    start = Position(gtids=str(server.executed()))
    for script in chance.sample(scripts * 2, 2 * len(scripts)):
        db.sql(script)
    positions = {position.model_dump_json(): position for _, position in read_all(server, start)}.values()
    assert sum(bool(position.cursor) for position in positions) > 3
    for position in positions:
        assert entries(server, position) == entries(server, position.model_copy(update={"cursor": ""}))


def test_transactions_that_the_log_lacks_are_still_noticed(db, server):
    position = after_a_row(db, server)
    db.sql(f"SET GLOBAL gtid_purged = '+{STRANGER}:1'")
    with pytest.raises(LogUnavailable):
        read_all(server, position)


@pytest.mark.parametrize("other", [{"server": STRANGER}, {"created": 1}, {"file": 9999}, {"offset": 1 << 31}])
def test_one_into_another_file_is_not_taken(db, server, other):
    earlier, later = after_a_row(db, server), [after_a_row(db, server) for _ in range(2)][-1]
    earlier.cursor = " ".join(map(str, Shortcut.parse(later.cursor)._replace(**other)))
    assert len(entries(server, earlier)) == 2


def test_one_that_the_server_refuses_is_given_up(db, server):
    position = after_a_row(db, server)
    shortcut = Shortcut.parse(position.cursor)
    position.cursor = " ".join(map(str, shortcut._replace(offset=shortcut.offset + 25)))
    db.sql("INSERT INTO t (body) VALUES ('second')")
    assert len(entries(server, position)) == 1


def test_none_leads_into_a_file_whose_offsets_have_wrapped():
    shortcut = Shortcut(STRANGER, 3, 1000, 500)
    assert shortcut.fits(LogFile(number=3, created=1000, size=(1 << 32) - 1))
    assert not shortcut.fits(LogFile(number=3, created=1000, size=1 << 32))
