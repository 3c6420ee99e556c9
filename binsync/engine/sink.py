"""A lane's sink: its Writer, and the place of its state."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from binsync.config.model import Config
from binsync.engine.jobs.job_queue import JobQueue
from binsync.engine.pipeline import computing
from binsync.engine.plan.fingerprints import overlook_comments
from binsync.model.batch import Batch
from binsync.model.checkpoint import Ahead, Checkpoint, Position
from binsync.model.lane_id import LaneId
from binsync.sinks.capabilities import CachesKeys, CauseAndFix, Inspects, KeepsState, Recalls, Searches
from binsync.sinks.protocol import Commit, Opened, OwnedByRule, Writer, Written, full
from binsync.sinks.registry import sink_kind
from binsync.sinks.relayed_state import RelayedState
from binsync.sinks.state_store import Record, State, StateStore


class Sink:
    """The engine tells what else a sink can do by the capabilities that `writer` derives from."""

    def __init__(
        self,
        writer: Writer,
        store: StateStore | None,
        capture: str = "binlog",
        on_load: Callable[[Checkpoint], None] = lambda _: None,
    ) -> None:
        self.on_load = on_load
        self.writer, self.store, self.name, self.capture = writer, store, writer.name, capture
        self.checks = writer if isinstance(writer, Inspects) else Inspects()
        self.keeps_state = isinstance(writer, KeepsState)
        self.recalling = writer if isinstance(writer, Recalls) else None
        self.atomic = isinstance(writer, KeepsState) and writer.atomic
        self.writes_every_commit = self.keeps_state  # Even one whose batch is empty.
        self.last_saved = ""  # In the store.
        self.state: State
        if isinstance(writer, KeepsState):
            self.state = RelayedState(writer, store) if store else writer.state
        else:
            assert store
            self.state = store

    def load(self) -> Record:
        """With the repairs that the state calls for among its checkpoint's jobs."""
        record = self.state.load()
        if record.checkpoint:
            self.on_load(record.checkpoint)
            for repair in record.repairs:
                JobQueue(record.checkpoint).require(repair)
            if record.checkpoint.capture != self.capture:  # Its offsets mean nothing to this source.
                record.checkpoint.position, record.checkpoint.read_at, record.checkpoint.ahead = Position(), "", None
        return record

    def open(self, owned: OwnedByRule, checkpoint: Checkpoint) -> Opened:
        """A writer lets in whoever opened it last, even a former leader. So the store must then confirm the lead."""
        opened = self.writer.open(owned, checkpoint)
        self.writes_every_commit |= isinstance(self.writer, CachesKeys)  # Its scans delete keys between batches.
        if self.store and not self.keeps_state:
            assert self.last_saved
            self.store.save(self.last_saved, Batch(), [])
        return opened

    def write(self, batch: Batch, commit: Commit) -> Written:
        """The batch, and then its checkpoint."""
        if not self.keeps_state:
            commit = replace(commit, announce=partial(self._announce, commit.checkpoint))
        if self.recalling:
            computing.complete(batch, commit, self.recalling)
        written = self.writer.write(batch, commit) if self.writes_every_commit or batch else Written()
        computing.forget(batch.computed)
        if self.store:
            if commit.earlier:
                commit.earlier.result()
            letters = [letter.filed(commit.clock) for letter in (*batch.letters(), *written.letters)]
            checkpoint = full(commit.checkpoint) if written.is_full else commit.checkpoint
            self.store.save(checkpoint, batch, letters)
            self.last_saved = checkpoint
        return written

    def _announce(self, coming: str) -> None:
        assert self.store
        goal, saved = Checkpoint.decode(coming), Checkpoint.decode(self.last_saved)
        saved.ahead = goal.ahead or Ahead(position=goal.position, read_at=goal.read_at)
        saved.read_at = goal.read_at or saved.read_at
        if self.writer.follows_time:  # The next leader begins above this, so its replay needn't count alike.
            saved.clock = goal.clock
        self.store.save(saved.encode(), Batch(), [])

    def denials(self, is_thorough: bool) -> list[CauseAndFix]:
        stores: list[Inspects] = [self.store] if isinstance(self.store, Inspects) else []
        return [denial for each in (self.checks, *stores) for denial in each.denials(is_thorough)]

    def identity(self) -> str:
        """By which a checkpoint that is kept elsewhere knows the server again."""
        return self.writer.identity() if self.store and isinstance(self.writer, KeepsState) else ""

    def may_evict(self) -> bool:
        return isinstance(self.writer, CachesKeys) and self.writer.may_evict()

    def may_lose_state(self) -> bool:
        """A lane whose state is gone can't tell that from a first start."""
        if not self.store:
            return self.may_evict()
        return self.store.may_evict() and (self.may_evict() or not self.keeps_state)

    def publish(self, checkpoint: Checkpoint) -> None:
        if isinstance(self.writer, Searches):
            self.writer.publish(checkpoint)

    def close(self) -> None:
        self.writer.close()
        if self.store:
            self.store.close()


def open_sink(config: Config, lane: LaneId) -> Sink:
    """May raise Outage."""
    section, store = config.sinks[lane.sink], None
    with contextlib.ExitStack() as failure:
        writer = sink_kind(config, lane.sink).writer(section, config, lane)
        failure.callback(writer.close)
        if section.state and section.state != lane.sink:
            store = sink_kind(config, section.state).state_store(config.sinks[section.state], config, lane)
        failure.pop_all()
    return Sink(writer, store, config.source.capture, partial(overlook_comments, config, lane))
