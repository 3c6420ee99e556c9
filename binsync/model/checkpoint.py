"""What a lane stores in its sink: its checkpoint, its lease, requests and dead letters."""

import shlex
import time
from typing import Literal

from pydantic import BaseModel

from binsync.model.jobs import (
    Cascade,
    Cause,
    Comparison,
    Entry,
    Fanout,
    KeySweep,
    Passage,
    Purge,
    Recheck,
    Reconcile,
    RepairRecord,
    Reread,
    ScopedRepair,
)
from binsync.model.stored import OftenSet, Stored
from binsync.model.values import Key


class Position(BaseModel):
    gtids: str = ""
    partial: str = ""  # A transaction too large for one batch, of which `offset` entries are applied.
    offset: int = 0
    rewind: str | None = None  # Read from here, to find the rows of XA transactions that are still open.
    cursor: str = ""  # The source's own: where to go on if `gtids` holds only a time, or a shortcut to there.


class Ahead(BaseModel):
    """The sink may have taken a part of the batch that ends here, and not that batch's checkpoint."""

    position: Position
    read_at: str = ""
    added: dict[str, tuple[int, str]] = {}  # For each stream, how many entries it has got, and a digest of the last.


class LogFile(OftenSet):
    number: int
    created: int
    size: int = 0  # At least this much of it was read.


class TablePause(BaseModel):
    """A table of a pattern no longer fits. Its data stays as it was written."""

    reason: str
    invalidates: bool  # All along, so no cached key was missed but those of the rule's `lapsed` templates.


class Pause(BaseModel):
    """Only `resume` ends it."""

    by_hand: bool = False  # Then the rule's invalidation stops too.
    exceeded: int = 0  # The `max_deletes` that the rule would have passed.


class RuleState(BaseModel):
    """Kept after a rule is removed, so that its data is known as ours if it comes back."""

    definition: str = ""  # A digest of the rule as configured; empty once it is removed.
    code: str = ""  # With a transform: the same, but for the comments in its module.
    shape: str = ""  # A digest of what it takes from today's tables,
    layout: str = ""  # and one of only what decides its entries. Early checkpoints lack it.
    mirrored: list[str] = []  # Regular expressions for the keys that may hold its documents,
    cached: list[str] = []  # and for those that it invalidates.
    kept: list[str] = []  # Likewise for its counters and streams, which nothing deletes.
    paused: str = ""
    invalidates: bool = False  # Only its data is paused, and its cached keys are still deleted.
    is_failing: bool = False  # It is paused because nearly all rows fail, which may pass by itself.
    is_frozen: bool = False  # It is paused by hand alone, so the checkpoint's `missed` says what it lacks.
    may_fail: bool = False  # The user has confirmed that they may.
    is_untried: bool = False  # It was edited, and hasn't been copied since.
    database: str = ""  # The two parts of its `table`.
    table: str = ""
    naming: str = ""  # A digest of its entries' templates.
    spelled_by_table: bool = True  # Its fields have the columns' letter case, and not the rule's.
    data: str = ""  # A digest of what, in the config, decides its entries;
    invalidations: list[str] = []  # and one for each template of cached keys.
    lapsed: dict[str, list[str]] = {}  # By table: those templates that don't fit it, while others go on.
    # Of a pattern, by table. One that is gone stays until the stream has passed its DROP.
    tables: dict[str, str] = {}  # The `shape` of each that has fitted.
    paused_tables: dict[str, TablePause] = {}
    skipped: dict[str, str] = {}  # Why each of the others has never fitted.

    def is_laid_out_as(self, today: "RuleState") -> bool:
        return self.layout == today.layout if self.layout else self.shape == today.shape

    @property
    def keeps_data(self) -> bool:
        """No reconcile may sweep it, as some of its rows can't be copied."""
        return bool(self.paused or self.paused_tables)

    @property
    def is_idle(self) -> bool:
        return bool(self.paused) and not self.invalidates


class IndexState(BaseModel):
    live: str
    building: str = ""
    untuned: dict[str, str | None] = {}  # The settings that it gets back once it is loaded.
    would_lose: int = 0  # The documents of `live` that `building` lacks, which have kept it from the switch.
    previous: str = ""  # No longer written to, and kept for a rollback.
    rolled_back: bool = False  # `previous` is the newer of the two.
    identities: dict[str, str] = {}  # Of each index; one that changes was deleted or restored.


class Origin(BaseModel):
    """Where the sink's data came from."""

    machine: str  # The server that was followed last: a clone of its disk has its id, but not this.
    addresses: list[str]  # Those of `source.url`.


class OnlineCopy(BaseModel):
    """A table that pt-online-schema-change is building to replace a followed one."""

    changed: list[str] = []  # The columns that it has dropped or renamed.
    is_fed: bool = False  # Its triggers are there, so it holds the same rows.


class Checkpoint(Stored, OftenSet):
    server: str
    origin: Origin | None = None
    position: Position
    file: LogFile | None = None
    read_at: str = ""  # The sink may be ahead of the position, as joined documents are: at most up to these GTIDs.
    committed_at: float = 0  # Of the last transaction applied, by the clock of the server that committed it.
    clock: int = 0  # Counts the log's entries; versions are made from it.
    batches: int = 0  # Written to a sink that keeps no state, which tells by this that it was restored.
    timed_until: int = 0  # For rules with NOW(): the source's time, in microseconds, up to which moments are applied.
    epoch: int = 0  # The clock at the last job's start, written into each document.
    settled: bool = False  # Nothing was sent beyond this position.
    ahead: Ahead | None = None  # Until a leader has read that far again.
    home: str = ""  # The identity of the index that holds this checkpoint.
    sink_identity: str = ""  # Under `state: SINK`, that of the server which holds the data.
    rules: dict[str, RuleState] = {}
    spared: list[str] = []  # In a replica's lane: regular expressions for the keys that the sink's own lane mirrors.
    indices: dict[str, IndexState] = {}
    reindex: dict[str, Literal["reindex", "rollback"]] = {}  # For the next reconcile of these indices.
    serial: int = 0  # Of the last job.
    due: dict[str, Cause] = {}
    confirmed: list[str] = []  # Rules whose next reconcile the user has allowed to delete.
    pauses: dict[str, Pause] = {}
    missed: dict[str, list[tuple[str, str]]] = {}  # For rules that are paused by hand, the tables that have changed.
    deletes: dict[str, list[tuple[int, int, int]]] = {}  # For `max_deletes`: a second, an output's number, a count.
    waived: dict[str, int | None] = {}  # Resumed rules that may delete until the stream, and then this job, is through.
    reconcile: Reconcile | None = None
    rereads: list[Reread] = []
    cascades: list[Cascade] = []
    fanouts: list[Fanout] = []
    rechecks: list[Recheck] = []
    passage: Passage | None = None
    locked: list[str] = []  # Some of the tables that can't be read for now.
    retry: Cause | None = None  # Dead letters are to be tried again.
    purges: list[Purge] = []
    key_sweeps: list[KeySweep] = []
    comparisons: list[Comparison] = []
    repaired: list[RepairRecord] = []  # The last few.
    stale: dict[str, dict[str, str]] = {}  # By rule and target: what no repair could make right, in words.
    column_types: str = ""  # Of the tables as they were at the position; see engine/jobs/causes/column_types.py.
    capture: str = "binlog"  # The kind of source whose position this is,
    source_notes: str = ""  # and what that knows of the tables there.
    online_copies: dict[str, OnlineCopy] = {}
    starved: bool = False  # The sink was full, so entries are removed in place of being written, until it has room.
    skipped: bool = False  # The position leapt over transactions, and the streams don't say so yet.
    created: dict[str, int] = {}  # When each followed table was made, by this server's catalog.
    altered: dict[str, tuple[int, int]] = {}  # From and until when logged DDL may have made these anew.
    restored: dict[str, int] = {}  # Made without a trace in the log: the last write that a copy has seen, or 0.
    unproven: list[str] = []  # Those of them that logged DDL may have made, in a part of the log that was skipped.

    def oldest_job(self) -> int | None:
        """Its serial. Paused rules' jobs can't run, and don't count."""
        causes = [*self.due.items(), *(self.reconcile.causes.items() if self.reconcile else ())]
        serials = [cause.serial for rule, cause in causes if not self.rules[rule].is_idle]
        serials += [job.serial for job in self.purges if job.serial is not None] + [0] * self.starved
        serials += [job.serial for job in self.scoped_repairs()]
        serials += [0] * (0 in self.restored.values())
        return min([*serials, *(job.serial for job in self.repairs())], default=None)

    def scoped_repairs(self) -> list[ScopedRepair]:
        return [*self.key_sweeps, *self.comparisons]

    def repairs(self) -> list[Reread | Cascade | Fanout | Recheck | Cause]:
        """The jobs that read only some rows."""
        return [*self.rereads, *self.cascades, *self.fanouts, *self.rechecks, *filter(None, [self.retry])]

    def stale_notes(self) -> list[str]:
        return [
            f"rule `{rule}`: {note}; once that is put right, run `binsync dismiss {shlex.quote(rule)}`"
            for rule, notes in self.stale.items()
            if self.rules[rule].definition
            for note in notes.values()
        ]

    def data_patterns(self) -> list[str]:
        """Of the keys that no invalidation may delete."""
        patterns = [*self.spared]
        for rule in self.rules.values():
            if rule.definition:
                patterns += rule.mirrored + rule.kept
        return patterns


class Rates(BaseModel):
    """Per second, of late."""

    writes: float = 0
    copied: float = 0
    rows: dict[str, float] = {}  # Changes read from the log, by rule.


class Lease(Stored):
    """Who leads the lane, and what they last said."""

    holder: str
    machine: str
    pid: int
    renewed_at: float
    released: bool = False
    waiting: str = ""
    rates: Rates | None = None
    stuck: bool = False
    gave_up: bool = False  # `waiting` is no outage, so it won't pass by itself.


class Drift(BaseModel):
    """What `verify` found wrong with one table of a rule."""

    rule: str
    table: tuple[str, str]
    keys: list[Key] = []
    orphans: list[Entry] = []
    entries: Literal["listed", "compare", "copy"] = "listed"  # What it takes to make them right.
    same_columns: list[str] | None = None  # Those that no row has changed; None if no row had other values.
    same_fields: list[str] = []  # Likewise, of the rule's. Both are in lower case.
    gone: Literal["", "listed", "unlisted"] = ""  # Whether rows may have gone, and are among `keys`.
    has_unlisted: bool = False  # Other rows may have changed in any way.


class Request(Stored):
    """Work that a command leaves for whichever process leads the lane."""

    id: str
    action: Literal["resync", "retry", "reindex", "rollback"]
    rules: list[str] = []
    adopt: bool = False
    allow_deletes: bool = False
    definitions: str = ""  # A digest of the command's rules. A leader with others leaves the request alone.
    code: str = ""  # The same, but for the comments in transforms.
    addresses: list[str] = []  # Of the command's source.
    drifts: list[Drift] = []  # Only these need repair. A release that doesn't know them resyncs the rules.
    # In place of the action, which is `retry`: a release that doesn't know these would stop at an unknown action.
    control: Literal["", "pause", "resume", "dismiss"] = ""

    @property
    def confirms(self) -> bool:
        """Whether a person has asked for this source's data, whatever the sink was filled from."""
        return self.action == "resync" and not self.drifts

    def covers(self, rule: str) -> bool:
        return not self.rules or rule in self.rules

    def adopts(self, rule: str) -> bool:
        return self.adopt and self.covers(rule)


class DeadLetter(Stored):
    rule: str
    table: tuple[str, str] | None  # May be left out where the rule has only one.
    key: Key
    target: str  # The index; empty for a plain key.
    entry: str  # The document's id, or the key.
    reason: str
    clock: int = 0
    at: float = 0
    refused: Literal["", "invalidation", "delete"] = ""  # The sink refused this, which no row would give again.

    def filed(self, clock: int) -> "DeadLetter":
        return self.model_copy(update={"clock": clock, "at": time.time()})
