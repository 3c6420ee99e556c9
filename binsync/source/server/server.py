"""One MySQL server's place in the replication history, and which of its commits a read can see."""

import functools
import re
import time
from collections.abc import Sequence
from typing import Any

from binsync.errors import Outage
from binsync.net.addresses import MysqlAddress
from binsync.source.server import channels
from binsync.source.server.anonymous_commits import CommitProof, uncommitted
from binsync.source.server.executed import Executed
from binsync.source.server.gtid import GtidSet
from binsync.source.server.places import FILE_START, Place, file_number
from binsync.source.server.preflight import binlog_status, show_binlog_status
from binsync.source.server.session import QUERY_TIMEOUT, Session

VISIBILITY_TIMEOUT = 30
SILENCE_SECONDS = 10
FEW_ORIGINS = 4
FIRST_PAUSE, LONGEST_PAUSE = 0.0002, 0.02
NOT_TIMED_OUT = b"\x010"  # The packet of a row whose one value is 0.


class Server:
    """One session, on which a lane or `tail` asks what the server has logged, and waits until a read can see it.

    It goes `by_place` if the server's GTIDs are off. Its GtidSets then hold a place in the binlog; see places.py.
    """

    def __init__(self, address: MysqlAddress, history: GtidSet | None = None) -> None:
        self.session = session = Session(address, SILENCE_SECONDS)
        self.id = identify(session)
        ((read_only, mode),) = session.query(
            f"SELECT @@global.read_only, {'NULL' if session.mariadb else '@@global.gtid_mode'}"
        )
        self.read_only = read_only not in (0, "OFF")
        self.by_place = mode not in (None, "ON")
        self.continue_from(history or GtidSet())
        self.modes: dict[int, str] = {}  # gtid_mode, by the newest file when it was read. A change begins a file.
        self.gtid_executed = Executed(self._ask)
        self.visible = GtidSet()  # A read is known to see these.
        self.expected: tuple[GtidSet, str] | None = None  # What `expect_visible` was given, and the query that it sent.
        self.has_backlog = False  # Its reader has more of the log at hand.
        self.last_executed = self.executed()

    @functools.cached_property
    def upstreams(self) -> set[str]:
        return set() if self.session.mariadb else channels.upstreams(self.session)

    def continue_from(self, history: GtidSet) -> None:
        """A reader that began without GTIDs goes on by places, since what it lacks may have none."""
        self.by_place |= bool(history.place and history.place.server == self.id)

    def executed(self) -> GtidSet:
        if self.session.mariadb:
            ((state, position),) = self._ask("SELECT @@global.gtid_binlog_state, @@global.gtid_binlog_pos")
            # A commit may come between the two. Which GTID of the state was the last is then unknown.
            text = ",".join([state, *set(state.split(",")).intersection(position.split(","))])
            self.last_executed = GtidSet.parse(text)
        elif self.by_place:  # Without a binlog or the grant to see it, the preflight has the cause.
            ends = (Place(self.id, file_number(row[0]), row[1]) for row in binlog_status(self.session) or ())
            self.last_executed = next(map(GtidSet.at, ends), GtidSet())
        else:
            self.last_executed = self.visible = self.gtid_executed.read()
        return self.last_executed

    def committed(self) -> GtidSet:
        """Covers all that a read can see. MySQL executes a GTID a moment after that, and owns it until then."""
        if self.session.mariadb or self.by_place:  # These count a transaction before it commits.
            return self.executed()
        owned = re.sub("#[0-9]+", "", self.session.value("SELECT @@global.gtid_owned"))  # GTID#THREAD
        return GtidSet.parse(owned) | self.executed()

    def purged(self) -> GtidSet:
        """Executed, and not in the binlog. Loading a dump adds to it, and replicas are told nothing."""
        if self.by_place and self.last_executed.place:
            return GtidSet.at(Place(self.id, file_number(self.session.value("SHOW BINARY LOGS")), FILE_START))
        return GtidSet() if self.session.mariadb or self.by_place else self.purged_gtids()

    def purged_gtids(self) -> GtidSet:
        return GtidSet.parse(self._ask("SELECT @@global.gtid_purged")[0][0])

    def gtids_at(self, place: GtidSet) -> GtidSet | None:
        """All that were logged up to that place, if the log still ends there."""
        self.await_visible(place)
        gtids = self.gtid_executed.read()
        return gtids if place.covers(self.executed()) else None

    def expect_visible(self, gtids: GtidSet) -> None:
        """Sends the question that `await_visible` would ask, where one is enough."""
        if not (self.session.mariadb or self.has_backlog or gtids.place or self.visible.covers(gtids)):
            self.expected = gtids, self._wait_for(gtids)
            self.session.send(self.expected[1])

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
        if place := gtids.place:
            if not self.visible.covers(gtids):
                self.visible = GtidSet.at(self._await_place(place, deadline))
            return
        expected, self.expected = self.expected, None
        if expected and expected[0] is gtids:
            wait = expected[1]
        elif self.visible.covers(gtids) or (self.has_backlog and self.executed().covers(gtids)):
            return  # In a backlog, the whole set serves the next batches too.
        else:
            wait = self._wait_for(gtids)
        while self.session.raw_rows(wait, SILENCE_SECONDS) != [NOT_TIMED_OUT]:
            self._check_deadline(deadline)
        self.visible = gtids

    def _wait_for(self, gtids: GtidSet) -> str:
        awaited = gtids if len(gtids.spans) <= FEW_ORIGINS else self.visible.unheld(gtids)
        return f"SELECT WAIT_FOR_EXECUTED_GTID_SET({self.session.connection.escape(str(awaited))}, 1) AS timed_out"

    def log_end(self) -> tuple[str, int]:
        """The newest binlog file, and its size."""
        file, offset, *_ = self._ask(show_binlog_status(self.session))[0]
        return file, offset

    def gtid_mode(self, newest_file: int) -> str:
        if newest_file not in self.modes:
            self.modes = {newest_file: self._ask("SELECT @@global.gtid_mode")[0][0]}
        return self.modes[newest_file]

    def _await_place(self, place: Place, deadline: float) -> Place:
        """Returns up to where all is known to be visible."""
        file, size = self.log_end()
        end = Place(self.id, file_number(file), size)
        if end.file > place.file:  # The server closes a file only once its transactions have committed.
            return end._replace(offset=FILE_START)
        has_gtids = self.gtid_mode(end.file) != "OFF"
        if not uncommitted(self.session, has_gtids):
            return end
        proof, pause = CommitProof(self.session, place, file, has_gtids), FIRST_PAUSE
        while not proof.holds() and self.log_end()[0] == file:
            self._check_deadline(deadline)
            time.sleep(pause := min(2 * pause, LONGEST_PAUSE))
        return place

    def _await_commits(self, deadline: float) -> None:
        """MariaDB's GTID variables move when it logs; only its snapshot position moves when it commits."""
        file, offset = self.log_end()
        while True:
            status = {name.lower(): text for name, text in self._ask("SHOW STATUS LIKE 'binlog_snapshot_%'")}
            committed = file_number(status["binlog_snapshot_file"]), int(status["binlog_snapshot_position"])
            if committed >= (file_number(file), offset):
                return
            self._check_deadline(deadline)
            time.sleep(0.001)

    def _ask(self, sql: str, arguments: Sequence[object] | None = None) -> tuple[tuple[Any, ...], ...]:
        """A busy lane waits here more than on its binlog connection, so here too silence is noticed soon."""
        connection: Any = self.session.connection
        connection._read_timeout = SILENCE_SECONDS
        try:
            return self.session.query(sql, arguments)
        finally:
            connection._read_timeout = QUERY_TIMEOUT

    def _check_deadline(self, deadline: float) -> None:
        if time.monotonic() > deadline:
            raise Outage(f"{self.session.address} logged a transaction, and has not committed it")

    def close(self) -> None:
        self.session.close()


def identify(session: Session) -> str:
    return str(session.value("SELECT @@global.server_id" if session.mariadb else "SELECT @@global.server_uuid"))


def machine_of(session: Session, server_id: str) -> str:
    ((host, port),) = session.query("SELECT @@hostname, @@port")
    return f"{server_id} {host}:{port}"


def is_same_server(one: Session, other: Session) -> bool:
    """Ids don't tell, as a copy of a server may have kept them. Each server has one counter for UUID_SHORT()."""
    before, between, after = (int(session.value("SELECT UUID_SHORT()")) for session in (one, other, one))
    return before < between < after
