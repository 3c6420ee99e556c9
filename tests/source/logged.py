"""The rows events that a script leaves in the server's binlog file, and what the decoders make of them."""

import struct
from pathlib import Path

from binsync.model.schema import TableName
from binsync.source.binlog import rows
from binsync.source.server.catalog import Catalog
from binsync.source.server.session import Session
from binsync.source.snapshot.chunks import read_chunk

TABLE_MAP = 19
ROWS_EVENTS = (23, 24, 25, 30, 31, 32, 39)


def events_of(db, script):
    """Every event, whole, that running `script` wrote."""
    file, start = db.sql("SHOW BINARY LOGS")[-1][:2]
    db.sql(script)
    with Path(db.sql("SELECT @@log_bin_basename")[0][0]).with_name(file).open("rb") as log:
        log.seek(start)
        data = log.read()
    events, at = [], 0
    while at < len(data):
        (size,) = struct.unpack_from("<I", data, at + 9)
        events.append(data[at : at + size])
        at += size
    return events


class Logged:
    """What `script` logged for the table `t`."""

    def __init__(self, db, script, use_catalog=True):
        self.db, self.name = db, TableName(db.name, "t")
        self.all_events = events_of(db, script)
        self.maps = [event[19:-4] for event in self.all_events if event[4] == TABLE_MAP]
        self.events = [event for event in self.all_events if event[4] in ROWS_EVENTS]
        with Session(db.address) as session:
            catalog = Catalog(session)
            self.table, self.collations = catalog.table(self.name), catalog.collations
        self.known = self.table if use_catalog else None

    @property
    def layout(self):
        return rows.parse_layout(self.maps[0], self.collations, self.db.server.mariadb, self.known)

    @property
    def columns(self):
        return [column.name for column in self.layout.table.columns]

    def changes(self, columns=None, old_count=None, shares=True):
        columns = self.columns if columns is None else columns
        count = len(columns) if old_count is None else old_count
        return rows.decoder(self.layout, columns, count, shares)(self.events)

    def selected(self):
        with Session(self.db.address) as session:
            return [row for chunk in chunks(session, self.table, self.columns, 10_000) for row in chunk.rows]


def chunks(session, table, columns, limit, matching=None):
    after = None
    while True:
        chunk = read_chunk(session, table, columns, after, limit, matching)
        yield chunk
        if (after := chunk.next) is None:
            return


def exact(value):
    """Equal only for the same types and digits: 1 isn't 1.0, nor an invalid date a string."""
    if isinstance(value, dict):
        return [(key, exact(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value)(map(exact, value))
    return f"{type(value).__name__} {value!r}"
