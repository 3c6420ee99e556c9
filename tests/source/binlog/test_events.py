"""What mysql-replication parses for us, and the cases in which it needs help."""

import struct

import pytest

from binsync.errors import CorruptLog
from binsync.source.binlog import events as ev
from tests.source import made_events as made
from tests.source.logged import events_of

KNOWN = b"\1" + struct.pack("<Q", ev.ANSI_QUOTES) + b"\6\3std\4" + struct.pack("<HHH", 8, 45, 45)


def query(status, text=b"DROP TABLE caf\xe9"):
    return made.event(ev.QUERY, struct.pack("<IiBHH", 7, -1, 4, 0, len(status)) + status + b"shop\0" + text)


@pytest.mark.parametrize("rest", [b"", b"\x83\1\x2d\0\0\x09", b"\x15\1", b"\x0a\1\1\1\1", b"\x0c\xfe"])
def test_a_statement_keeps_its_bytes_whatever_status_variables_follow(rest):
    found = ev.statement(query(KNOWN + rest))
    assert (found.text, found.database, found.databases) == (b"DROP TABLE caf\xe9", "shop", None)
    assert (found.collation_id, found.sql_mode) == (8, ev.ANSI_QUOTES)
    assert found.seconds[1] - found.seconds[0] == -1


@pytest.mark.parametrize("status", [KNOWN[:-3], b"\x0c\x09a\0", b"\6\xff"])
def test_a_status_variable_that_overruns_is_damage(status):
    with pytest.raises(CorruptLog):
        ev.statement(query(status))


def test_flags_are_no_part_of_a_gtid_lists_count():
    body = struct.pack("<IIIQ", 1 | 1 << 28, 2, 3, 4)
    assert ev.listed_spans(made.event(ev.GTID_LIST, body)) == [("2-3", (1, 4))]
    with pytest.raises(CorruptLog):
        ev.listed_spans(made.event(ev.GTID_LIST, body[:-1]))


def test_mysql_lists_the_databases_that_a_statement_changed(db):
    logged = events_of(db, f"USE mysql; CREATE TABLE {db.name}.t (id INT PRIMARY KEY); USE {db.name}")
    (found,) = [ev.statement(event) for event in logged if event[4] == ev.QUERY]
    assert (found.database, found.databases) == ("mysql", None if db.server.mariadb else {db.name})


def test_a_prepare_and_its_commit_name_the_same_transaction(db):
    xid = "X'ff00', X'e9', 2147483647"
    script = f"XA START {xid}; INSERT INTO t VALUES (1); XA END {xid}; XA PREPARE {xid}; XA COMMIT {xid}"
    logged = events_of(db, f"CREATE TABLE t (id INT PRIMARY KEY); {script}")
    (prepare,) = [event for event in logged if event[4] == ev.XA_PREPARE]
    assert ev.prepared_xid(prepare) == ((b"\xff\0", b"\xe9", 2147483647), False)
    assert ev.named_xid(ev.statement(logged[-1]).text) == ev.prepared_xid(prepare)[0]
