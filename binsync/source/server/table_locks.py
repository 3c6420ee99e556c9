"""Keeps reads from waiting for a table that is locked: by LOCK TABLES, or by DDL that runs or waits its turn.

In a lane, the first read to meet a lock waits a second, the least lock_wait_timeout that MySQL takes. After that,
reads of that table fail without a query, and for a while all others look before they read. A command just waits.
"""

import contextlib
import time
from collections.abc import Iterable, Iterator
from typing import Any

from pymysql.constants import ER

from binsync.model.schema import TableName, quote_name
from binsync.source.server.session import MysqlError, Session
from binsync.source.tables import TableLocked

PATIENCE_MS = 20
WAITED = ER.LOCK_WAIT_TIMEOUT, 3024, 1969  # The last two say "out of time", on MySQL and on MariaDB.
LOOK_SECONDS = 0.25  # Between looks at locked tables, each of which takes PATIENCE_MS.
WARY_SECONDS = 10  # A restore locks one table after another.


class TableLocks:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.found: dict[TableName, None] = {}  # In the order in which they are looked at again.
        self.look_at = self.wary_until = 0.0
        self.is_patient = True

    def stop_waiting(self) -> None:
        self.session.query("SET lock_wait_timeout = 1")
        self.is_patient = False

    def locked(self) -> set[TableName]:
        if self.found and time.monotonic() >= self.look_at:
            for name in list(self.found):
                del self.found[name]
                if self.look(name):
                    break
        return set(self.found)

    def _note(self, name: TableName) -> None:
        now = time.monotonic()
        self.found[name], self.look_at, self.wary_until = None, now + LOOK_SECONDS, now + WARY_SECONDS

    @contextlib.contextmanager
    def reading(self, names: Iterable[TableName]) -> Iterator[None]:
        """Around the queries that read these tables."""
        names = list(dict.fromkeys(names))
        if not self.is_patient:
            if known := self.locked().intersection(names):
                raise TableLocked(known)
            if time.monotonic() < self.wary_until and (first := next(filter(self.look, names), None)):
                raise TableLocked([first])
        try:
            yield
        except MysqlError as error:
            if error.code not in WAITED:
                raise
            self._note(first := next(filter(self.look, names), names[0]))  # It may have been released just now.
            raise TableLocked([first]) from None

    def look(self, name: TableName) -> bool:
        """Whether it is locked. A very busy server may make it seem so, until the next look."""
        try:
            is_locked = at_once(self.session, f"1 FROM {quote_name(*name)} LIMIT 0") is None
        except MysqlError as error:
            if error.code not in (ER.NO_SUCH_TABLE, ER.BAD_DB_ERROR, ER.TABLEACCESS_DENIED_ERROR):
                raise
            return False
        if is_locked:
            self._note(name)
        return is_locked


def at_once(session: Session, query: str) -> tuple[tuple[Any, ...], ...] | None:
    """`query` is all that follows the word SELECT. None if its rows take more than a moment."""
    if session.mariadb:
        select = f"SET STATEMENT max_statement_time = {PATIENCE_MS / 1000}, lock_wait_timeout = 0 FOR SELECT"
    else:
        select = f"SELECT /*+ MAX_EXECUTION_TIME({PATIENCE_MS}) */"
    try:
        return session.query(f"{select} {query}")
    except MysqlError as error:
        if error.code not in WAITED:
            raise
        return None
