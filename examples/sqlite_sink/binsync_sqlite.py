"""A sink for binsync that keeps one JSON document for each row in an SQLite file.

A file that was deleted, or restored from an older copy, is filled again.
"""

import json
import secrets
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from binsync.config.model import Config
from binsync.config.sections import DocumentOutput, Output, SinkSection, Text
from binsync.errors import Outage
from binsync.model.batch import Batch
from binsync.model.checkpoint import Checkpoint
from binsync.model.jobs import Reconcile
from binsync.model.lane_id import LaneId
from binsync.sinks.capabilities import Inspects, Step, Sweeps
from binsync.sinks.kind import SinkKind
from binsync.sinks.protocol import Commit, Opened, OwnedByRule, Writer, Written
from binsync.sinks.state_store import StateChanged

PAGE = 1000
# Each leader puts a new token in the file, which shuts out the former one. The checkpoint holds it too, as `home`.
# Where the two differ, or the file has had fewer batches, it was lost, restored, or filled from another checkpoint.
SCHEMA = """
CREATE TABLE IF NOT EXISTS lanes (lane TEXT PRIMARY KEY, token TEXT, batches INTEGER);
CREATE TABLE IF NOT EXISTS documents (lane TEXT, collection TEXT, id TEXT, body TEXT,
    rule TEXT AS (substr(json_extract(body, '$._binsync.owner'), instr(lane, '/') + 1)) STORED,
    epoch INTEGER AS (json_extract(body, '$._binsync.epoch')) STORED, PRIMARY KEY (lane, collection, id))"""
HOME = "SELECT 1 FROM lanes WHERE lane = ? AND token = ? AND batches >= ?"
FENCE = "UPDATE lanes SET batches = MAX(batches, ?1) WHERE lane = ?2 AND token = ?3 AND batches + 1 >= ?1"
PUT = "REPLACE INTO documents VALUES (?, ?, ?, ?)"
DELETE = "DELETE FROM documents WHERE lane = ? AND collection = ? AND id = ?"
SWEEP = f"""DELETE FROM documents WHERE rowid IN (SELECT rowid FROM documents WHERE lane = ? AND collection = ?
    AND rule NOT IN (SELECT value FROM json_each(?)) AND epoch NOT BETWEEN ? AND ? LIMIT {PAGE})"""


class SqliteWriter(Writer, Inspects, Sweeps):
    def __init__(self, path: Path, deployment: str, lane: LaneId) -> None:
        self.path, self.name, self.lane = path, f"SQLite at {path}", f"{deployment}/{lane}"
        self.token = secrets.token_hex(8)

    @contextmanager
    def transaction(self, creates: bool = False, batch: int | None = None) -> Iterator[sqlite3.Connection]:
        """A new connection each time suits any thread, and never holds a deleted file. A missing one reads as empty."""
        try:
            with closing(sqlite3.connect(self.path if creates or self.path.exists() else ":memory:")) as db, db:
                db.executescript(SCHEMA)
                if batch is not None and not db.execute(FENCE, (batch, self.lane, self.token)).rowcount:
                    raise StateChanged
                yield db
        except (sqlite3.Error, OSError) as error:
            raise Outage(f"{self.name}: {error}") from None

    def open(self, owned: OwnedByRule, checkpoint: Checkpoint) -> Opened:
        with self.transaction(creates=True) as db:
            is_known = db.execute(HOME, (self.lane, checkpoint.home, checkpoint.batches)).fetchone()
            db.execute("REPLACE INTO lanes VALUES (?, ?, ?)", (self.lane, self.token, checkpoint.batches))
        return Opened(untrusted=[] if is_known else list(owned), home=self.token)

    def damage(self, checkpoint: Checkpoint) -> str:
        with self.transaction() as db:
            is_known = db.execute(HOME, (self.lane, checkpoint.home, checkpoint.batches - self.in_flight)).fetchone()
        return "" if is_known else f"{self.name} was replaced"

    def write(self, batch: Batch, commit: Commit) -> Written:
        with self.transaction(batch=commit.number) as db:
            for collection, writes in batch.writes.items():
                for id, body in writes.items():
                    if body:
                        db.execute(PUT, (self.lane, collection, id, body.decode()))
                    else:
                        db.execute(DELETE, (self.lane, collection, id))
        return Written()

    def sweep(self, job: Reconcile, owned: OwnedByRule, checkpoint: Checkpoint) -> Step:
        """In the job's collections, the documents of removed and renamed rules go too."""
        removed, own = 0, {collection for rule in job.causes for collection in owned[rule].targets}
        others = {name: rule for name, rule in checkpoint.rules.items() if name not in job.causes}
        current = job.epoch, checkpoint.epoch  # A higher epoch is from before the state was lost.
        with self.transaction(batch=0) as db:
            for collection in {collection for each in owned.values() for collection in each.targets}:
                spared = [name for name, rule in others.items() if rule.definition or collection not in own]
                removed += db.execute(SWEEP, (self.lane, collection, json.dumps(spared), *current)).rowcount
        return Step(is_done=removed < PAGE)

    def close(self) -> None:
        """No connection stays open."""


class SqliteSink(SinkSection):
    sqlite: Text  # The file. A relative path starts at the config's folder.


class CollectionOutput(DocumentOutput):
    collection: Text

    @property
    def target(self) -> str:
        return self.collection

    @property
    def label(self) -> str:
        return f"collection `{self.collection}`"


class SqliteKind(SinkKind):
    section = SqliteSink
    outputs: Mapping[str, type[Output]] = {"collection": CollectionOutput}

    def writer(self, section: SqliteSink, config: Config, lane: LaneId) -> Writer:
        return SqliteWriter(Path(config.folder, section.sqlite), config.name, lane)
