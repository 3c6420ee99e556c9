"""One MySQL server's place in the replication history, and the choice among several."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from binsync.errors import Outage
from binsync.net.addresses import MysqlAddress
from binsync.source.server.executed import Executed
from binsync.source.server.gtid import GtidSet, is_mariadb
from binsync.source.server.session import QUERY_TIMEOUT, Session

VISIBILITY_TIMEOUT = 30
SILENCE_SECONDS = 10
FEW_ORIGINS = 4
BACKLOG = 50  # Transactions. A reader that has taken more at once is probably behind the server.


class Server:
    def __init__(self, address: MysqlAddress) -> None:
        self.session = session = Session(address, SILENCE_SECONDS)
        self.id = identify(session)
        self.read_only = session.value("SELECT @@global.read_only") not in (0, "OFF")
        self.gtid_executed = Executed(self._ask)
        self.visible = GtidSet()
        self.last_executed = self.executed()

    def executed(self) -> GtidSet:
        if self.session.mariadb:
            ((state, position),) = self._ask("SELECT @@global.gtid_binlog_state, @@global.gtid_binlog_pos")
            # A commit may come between the two. Which GTID of the state was the last is then unknown.
            text = ",".join([state, *set(state.split(",")).intersection(position.split(","))])
            self.last_executed = GtidSet.parse(text)
        else:
            self.last_executed = self.visible = self.gtid_executed.read()
        return self.last_executed

    def purged(self) -> GtidSet:
        """Executed, and not in the binlog. Loading a dump adds to it, and replicas are told nothing."""
        return GtidSet() if self.session.mariadb else GtidSet.parse(self._ask("SELECT @@global.gtid_purged")[0][0])

    def await_visible(self, gtids: GtidSet) -> None:
        """A transaction reaches replicas before it commits in the engine. Return once a SELECT would see these."""
        deadline = time.monotonic() + VISIBILITY_TIMEOUT
        if self.session.mariadb:
            # Once the numbers have gone back, a higher one proves nothing, and the state may never cover these.
            if not self.visible.covers(gtids) or gtids.has_gone_back():
                executed = self.executed()
                self._await_commits(deadline)
                self.visible = executed
            return
        while not self.visible.covers(gtids):
            awaited = gtids if len(gtids.spans) <= FEW_ORIGINS else self.visible.unheld(gtids)
            # The whole set may serve the next batches too. A long one is worth that only in a backlog.
            leads = (awaited.top(origin) - self.visible.top(origin) for origin in awaited.spans)
            if (awaited is gtids or sum(leads) > BACKLOG) and self.executed().covers(gtids):
                return
            self._check(deadline)
            if self._ask("SELECT WAIT_FOR_EXECUTED_GTID_SET(%s, 1)", [str(awaited)])[0][0] == 0:
                self.visible = gtids

    def log_end(self) -> tuple[str, int]:
        """MariaDB's newest binlog file, and its size."""
        file, offset, *_ = self._ask("SHOW MASTER STATUS")[0]
        return file, offset

    def _await_commits(self, deadline: float) -> None:
        """MariaDB's GTID variables move when it logs; only its snapshot position moves when it commits."""
        file, offset = self.log_end()
        while True:
            status = {name.lower(): text for name, text in self._ask("SHOW STATUS LIKE 'binlog_snapshot_%'")}
            committed = file_number(status["binlog_snapshot_file"]), int(status["binlog_snapshot_position"])
            if committed >= (file_number(file), offset):
                return
            self._check(deadline)
            time.sleep(0.001)

    def _ask(self, sql: str, arguments: Sequence[object] | None = None) -> tuple[tuple[Any, ...], ...]:
        """A busy lane waits here more than on its binlog connection, so here too silence is noticed soon."""
        connection: Any = self.session.connection
        connection._read_timeout = SILENCE_SECONDS
        try:
            return self.session.query(sql, arguments)
        finally:
            connection._read_timeout = QUERY_TIMEOUT

    def _check(self, deadline: float) -> None:
        if time.monotonic() > deadline:
            raise Outage(f"{self.session.address} logged a transaction, and has not committed it")

    def close(self) -> None:
        self.session.close()


def identify(session: Session) -> str:
    return str(session.value("SELECT @@global.server_id" if session.mariadb else "SELECT @@global.server_uuid"))


def is_same_server(one: Session, other: Session) -> bool:
    """Ids don't tell, as a copy of a server may have kept them. Each server has one counter for UUID_SHORT()."""
    before, between, after = (int(session.value("SELECT UUID_SHORT()")) for session in (one, other, one))
    return before < between < after


def replicated(executed: GtidSet, server: str) -> GtidSet:
    """Without what the server wrote itself. On a replica that is local upkeep, or what a failover left behind."""

    def writer(origin: str) -> str:
        return origin.partition("-")[2] if is_mariadb(origin) else origin.partition(":")[0]

    return GtidSet({origin: spans for origin, spans in executed.spans.items() if writer(origin) != server})


def file_number(name: str) -> int:
    return int(name.rpartition(".")[2])


def survey(addresses: Sequence[MysqlAddress]) -> list[Server]:
    """Those that answer, in the order given."""
    with ThreadPoolExecutor(len(addresses)) as pool:
        attempts = [pool.submit(Server, address) for address in addresses]
    failures = [error for attempt in attempts if (error := attempt.exception())]
    if len(failures) == len(attempts):
        raise failures[0] if len(failures) == 1 else Outage("; ".join(map(str, failures)))
    return [attempt.result() for attempt in attempts if not attempt.exception()]


def most_advanced(servers: Sequence[Server], followed: str = "", history: GtidSet | None = None) -> Server:
    """Of those that share the history. Where two have diverged, the writable one, then the one followed so far."""
    related = [server for server in servers if history and server.last_executed.is_related(history)] or servers

    def is_behind(server: Server) -> bool:
        own, is_primary = server.last_executed, server.id == followed and not server.read_only
        others = (
            replicated(other.last_executed, other.id) if is_primary and other.read_only else other.last_executed
            for other in related
        )
        return any(other.covers(own) and other != own for other in others)

    return min(related, key=lambda server: (is_behind(server), server.read_only, server.id != followed))


def connect(addresses: Sequence[MysqlAddress], followed: str = "", history: GtidSet | None = None) -> Server:
    return choose(survey(addresses), followed, history)


def choose(servers: Sequence[Server], followed: str, history: GtidSet | None) -> Server:
    """The server followed so far, if it still has the history; at a first start, the first. Closes the others."""
    same = (each for each in servers if each.id == followed and each.last_executed.covers(history or GtidSet()))
    chosen = next(same, None) or most_advanced(servers, followed, history) if followed else servers[0]
    for server in servers:
        if server is not chosen:
            server.close()
    return chosen
