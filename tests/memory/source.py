"""A Database as a Source. It has no replicas, no reads for includes and nothing for `check`."""

from binsync.errors import Outage
from binsync.model.schema import TableName
from binsync.model.values import key_text
from binsync.net.addresses import MysqlAddress
from binsync.source.protocol import Head, Traits, Verdict
from binsync.source.tables import Chunk
from tests.mapping.bound import Dialect
from tests.memory.database import DATABASE, Serial
from tests.memory.script import Point
from tests.memory.stream import MemoryStream


class MemorySource:
    """`random` cuts the blocks, and `wait` gets the timeout of a read that finds nothing."""

    def __init__(self, database, script, random, wait=lambda seconds: None):
        self.database, self.script, self.random, self.wait = database, script, random, wait

    def parse(self, text):
        return Serial.parse(text)

    def connect(self, checkpoint=None, preferred=""):
        return MemoryConnection(self)

    def head(self, checkpoint):
        return Head(Serial(self.database.visible.number), True, self.database.servers[-1:])


class MemoryConnection:
    address = MysqlAddress("source.invalid", 3306, "binsync", database=DATABASE)
    all_answered = True
    traits = Traits()

    def __init__(self, source):
        self.source, self.id = source, source.database.servers[-1]
        self.tables, self.times = MemoryTables(self), StillTimes()

    @property
    def database(self):
        if self.id != self.source.database.servers[-1]:
            raise Outage(f"{self.id} is gone")
        return self.source.database

    def machine(self):
        return self.id

    def problems(self):
        return []

    def table_problems(self, tables):
        return []

    def now(self):
        return Serial(self.database.visible.number)

    def expect_visible(self, offset):
        pass

    def await_visible(self, offset):
        if not self.now().covers(offset):
            self.database.visible = self.database.log[-1]

    def judge(self, checkpoint, atomic_sink):
        position = checkpoint.position
        taken = {Serial.parse(text).number for text in (position.gtids, position.partial, checkpoint.read_at)}
        is_same = checkpoint.server == self.id
        if not taken.issubset(each.number for each in self.database.log):
            return Verdict.DIVERGED if checkpoint.server in self.database.servers[:-1] else Verdict.UNRELATED
        is_proven = is_same or atomic_sink or checkpoint.settled
        return Verdict.CONTINUES if is_proven else Verdict.UNPROVEN

    def has_purged(self, checkpoint):
        return Serial.parse(checkpoint.position.gtids).number < self.database.purged

    def stream(self, start, subscriber, peek=None, notes=""):
        return MemoryStream(self, start, subscriber)

    def snapshot(self):
        return None

    def close(self):
        pass


class MemoryTables:
    ignores_case = False
    dialect = Dialect()

    def __init__(self, connection):
        self.connection = connection

    def names(self):
        return [TableName(DATABASE, name) for name in self.connection.database.visible.tables]

    def table(self, name):
        return self.connection.database.visible.tables.get(name.table) if name.database == DATABASE else None

    def spelling(self, name):
        return name if self.table(name) else None

    def stop_waiting(self):
        pass

    def locked(self):
        return set()

    def is_view(self, name):
        return False

    def problems(self, name):
        return []

    def require_readable(self, column):
        pass

    def link_tables(self, parent, child):
        return []

    def estimate(self, name):
        return len(self.connection.database.visible.rows[name.table])

    def read(self, table, columns, after, limit, matching=None, joined=None, prerender=None):
        assert joined is None
        rows = [row for row in self._rows(table) if after is None or row["id"] > int(after[0])]
        if matching:
            names, keys = matching[0], set(matching[1])
            rows = [row for row in rows if tuple(key_text(row[name]) for name in names) in keys]
        following = (str(rows[limit - 1]["id"]),) if len(rows) > limit else None
        return Chunk(self._given(table, rows[:limit], columns), following)

    def first_rows(self, table, columns, limit, descending=None):
        rows = sorted(self._rows(table), key=lambda row: row[columns[0]], reverse=bool(descending))
        return self._given(table, rows[:limit], columns)

    def having(self, tables, matching):
        return {table.name for table in tables}

    def _rows(self, table):
        return [row for _, row in sorted(self.connection.database.visible.rows[table.name.table].items())]

    def _given(self, table, rows, columns):
        if not {column.name for column in self.table(table.name).columns}.issuperset(columns):
            raise Outage(f"a column of {table.name} is gone")
        self.connection.database.rows_read += len(rows)
        self.connection.source.script.reach(Point.TABLE_READ)
        return [tuple(row[name] for name in columns) for row in rows]


class StillTimes:
    """Nothing bypasses this log, so the times have nothing to show."""

    def now(self):
        return 1000

    def trusted_from(self):
        return 0

    def created(self, names, patterns):
        return dict.fromkeys(names, 1)
