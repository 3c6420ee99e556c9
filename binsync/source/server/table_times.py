"""When tables were made and last written, by the catalog. Writes that bypass the binlog still show there."""

from collections.abc import Collection, Iterable

from pymysql.constants import ER

from binsync.config.tables import TablePattern
from binsync.model.schema import Table, TableName, quote_name
from binsync.source.server.session import MysqlError, Session
from binsync.source.server.table_locks import at_once

CHANGED = ER.NO_SUCH_TABLE, ER.BAD_DB_ERROR, ER.BAD_FIELD_ERROR
BASE_TABLES = "information_schema.tables WHERE table_type = 'BASE TABLE'"


class MysqlTimes:
    def __init__(self, session: Session) -> None:
        self.session = session

    def now(self) -> int:
        return int(self.session.value("SELECT UNIX_TIMESTAMP()"))

    def created(self, names: Collection[TableName], patterns: Iterable[TablePattern]) -> dict[TableName, int]:
        conditions = [("table_schema IN %s AND table_name IN %s", by_part(names))] if names else []
        fitting = "table_schema LIKE %s AND table_name LIKE %s"
        conditions += [(fitting, [like(each.database), like(each.table)]) for each in patterns]
        query = f"SELECT table_schema, table_name, UNIX_TIMESTAMP(create_time) FROM {BASE_TABLES} AND "
        rows = (row for condition, arguments in conditions for row in self.session.query(query + condition, arguments))
        return {TableName(database, table): int(moment or 0) for database, table, moment in rows}

    def last_written(self, names: Collection[TableName]) -> dict[TableName, int]:
        """The server forgets a write when it restarts, and then gives the time of making."""
        hint = "" if self.session.mariadb else "/*+ SET_VAR(information_schema_stats_expiry = 0) */"
        rows = self.session.query(
            f"SELECT {hint} table_schema, table_name, UNIX_TIMESTAMP(COALESCE(update_time, create_time)) "
            f"FROM {BASE_TABLES} AND table_schema IN %s AND table_name IN %s",
            by_part(names),
        )
        return {TableName(database, table): int(moment or 0) for database, table, moment in rows}

    def is_locked(self, name: TableName) -> bool:
        """Whether a read would have to wait, as under LOCK TABLES."""
        return self._at_once(f"1 FROM {quote_name(*name)} LIMIT 0") is None

    def last_key(self, table: Table) -> object:
        """Moves when a load commits. MariaDB's time of the last write doesn't: it is when the transaction began."""
        if not self.session.mariadb:
            return None
        first = quote_name(table.key[0])
        return self._at_once(f"HEX({first}) FROM {quote_name(*table.name)} ORDER BY {first} DESC LIMIT 1")

    def trusted_from(self) -> int:
        """MariaDB gives a file's ctime as the time of making, and a container's start may chown every file."""
        if not self.session.mariadb:
            return 0
        ((_, uptime),) = self.session.query("SHOW GLOBAL STATUS LIKE 'Uptime'")
        return self.now() - int(uptime) + 1

    def _at_once(self, query: str) -> object:
        """The rows; None if they take more than a moment."""
        try:
            return at_once(self.session, query)
        except MysqlError as error:
            if error.code not in CHANGED:
                raise
            return None


def by_part(names: Iterable[TableName]) -> list[object]:
    return [sorted(set(part)) for part in zip(*names, strict=True)]


def like(texts: tuple[str, ...]) -> str:
    """An underscore fits itself too, and so can stand for anything that is special here."""
    return "%".join("".join("_" if c in "%\\" or c > "\uffff" else c for c in text) for text in texts)
