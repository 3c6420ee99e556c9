"""MariaDB's own ways to log in, and its silence while it looks for a GTID."""

import dataclasses
import threading
import time
from contextlib import closing

import pytest

from binsync.errors import Outage
from binsync.model.checkpoint import Position
from binsync.sandbox import MysqlServer
from binsync.sandbox.mysql import PASSWORD, system_program
from binsync.source.binlog.client import Binlog
from binsync.source.binlog.dumps import request_dump
from binsync.source.server import seeking
from binsync.source.server.gtid import GtidSet
from binsync.source.server.server import Server
from binsync.source.server.session import Session
from tests.faults import Proxy, eventually

pytestmark = pytest.mark.skipif(not system_program("mariadbd"), reason="MariaDB is not installed")

SILENCE = 0.4
IDLE = b"Master has sent all binlog to slave; waiting for more updates"


@pytest.fixture(scope="module")
def mysql():
    options = ["--plugin-load-add=auth_ed25519", "--plugin-load-add=ha_blackhole", "--binlog-row-event-max-size=256"]
    with MysqlServer("mariadb", options) as server:
        yield server


@pytest.fixture
def link(db, monkeypatch):
    monkeypatch.setattr(seeking, "SILENCE_SECONDS", SILENCE)
    monkeypatch.setattr(seeking, "ASK_AFTER_SECONDS", SILENCE / 2)
    with Proxy(db.server.port) as link:
        link.address = dataclasses.replace(db.address, port=link.port, ssl_mode="disabled")
        yield link


def state_of(db, dump):
    return db.sql("SELECT state FROM information_schema.processlist WHERE id = %s", [dump.thread_id])[0][0]


def test_ed25519_logs_in(db):
    db.sql("CREATE USER edwards IDENTIFIED VIA ed25519 USING PASSWORD(%s)", [PASSWORD])
    address = dataclasses.replace(db.address, user="edwards")
    with Session(address) as session:
        assert session.value("SELECT CURRENT_USER()") == "edwards@%"
    with pytest.raises(Outage, match="check the password"):
        Session(dataclasses.replace(address, password="wrong"))


@pytest.mark.parametrize("plugin", ["parsec", "auth_gssapi_client", "mysql_old_password"])
def test_another_login_plugin_is_named_with_the_fix(link, plugin):
    switch = b"\xfe" + plugin.encode() + b"\0" + bytes(8)
    link.alter = lambda block: bytes([len(switch), 0, 0, 2]) + switch if block[3] == 2 else block
    with pytest.raises(Outage, match=f"login plugin, {plugin} .* ed25519") as raised:
        Session(link.address)
    assert raised.value.is_misconfigured


def test_the_server_tells_a_search_from_a_connection_that_is_idle_full_or_gone(db):
    db.sql(
        "CREATE TABLE t (v CHAR(130)) ENGINE = BLACKHOLE; INSERT INTO t SELECT REPEAT('x', 130) FROM seq_1_to_1000000"
    )
    with closing(Server(db.address)) as server:

        def is_seen_seeking():
            with request_dump(server, server.executed()) as dump:
                return seeking.is_seeking(dump, server.id)

        eventually(is_seen_seeking)
        for start, state in (server.executed(), IDLE.decode()), (GtidSet(), "Writing to net"):
            with request_dump(server, start) as dump:
                eventually(lambda dump=dump, state=state: state_of(db, dump) == state)
                eventually(lambda dump=dump: not seeking.is_seeking(dump, server.id))
        assert not seeking.is_seeking(dump, server.id)
    db.sql("FLUSH BINARY LOGS")


@pytest.mark.parametrize("is_seeking", [True, False], ids=["seeking", "dead"])
def test_silence_is_waited_out_only_while_the_server_searches(db, link, is_seeking):
    """A search that long would take gigabytes, so the proxy holds the binlog back, and gives the state of a search."""
    found = threading.Event()

    def hold_back(block):
        if b"binlog.0" in block:
            found.wait()
        if is_seeking and (at := block.find(IDLE)) > 0:
            state = bytes([len(seeking.SEEKING)]) + seeking.SEEKING.encode()
            return block[: at - 5] + bytes([len(state), 0, 0, block[at - 2]]) + state + block[at + len(IDLE) :]
        return block

    with closing(Server(link.address)) as server:
        start = Position(gtids=str(server.executed()))
        db.sql("CREATE TABLE t (id INT)")
        link.alter = hold_back
        with closing(Binlog(server, start)) as binlog:
            eventually(lambda: state_of(db, binlog.session) == IDLE.decode())
            until = time.monotonic() + 4 * SILENCE
            try:
                if is_seeking:
                    while time.monotonic() < until:
                        assert binlog.read(0.05) == []
                    found.set()
                    eventually(lambda: binlog.read(0.05))
                else:
                    with pytest.raises(Outage, match="no heartbeat"):
                        eventually(lambda: binlog.read(0.05))
            finally:
                found.set()
