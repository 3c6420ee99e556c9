"""A lane's way to its sink: the batch being filled, and those in flight."""

import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import NamedTuple

from binsync.engine.monitoring.counters import Counters
from binsync.engine.pipeline.replica_gate import Gate
from binsync.model.batch import Batch
from binsync.model.checkpoint import Checkpoint
from binsync.sinks.protocol import Commit, MostlyRejected, Sink
from binsync.source.binlog.client import Binlog
from binsync.source.server.gtid import GtidSet
from binsync.source.server.server import Server
from binsync.source.server.timing import commit_time

BATCH_BYTES = 4 << 20
LEAP = 10**8  # More entries than were ever in flight.
WRITER = "writer"


class Flight(NamedTuple):
    write: Future[None]
    batch: Batch
    commit: Commit


class Outbox:
    def __init__(self, sink: Sink, server: Server, checkpoint: Checkpoint) -> None:
        self.sink, self.server, self.checkpoint = sink, server, checkpoint
        self.binlog: Binlog | None = None
        self.gate: Gate | None = None
        self.batch = Batch()
        self.held: Batch | None = None  # Rows that were read, until the stream has passed the time of reading.
        self.resolve: Callable[[Batch], None] = lambda _: None  # Rebuilds its dirty documents.
        self.complete: Callable[[Batch], None] = lambda _: None  # Recounts its members, and takes its wildcards.
        self.vet: Callable[[Mapping[str, int]], None] = lambda _: None  # Raises if these rules' failures are an outage.
        self.size = 0  # Roughly, in bytes.
        self.unsaved = False
        self.flushed_at = 0.0
        self.last_saved = ""
        self.last_gtid: bytes | None = None  # The event of the last transaction taken.
        self.counters = Counters()
        self.flying: deque[Flight] = deque()
        self.pool = ThreadPoolExecutor(sink.in_flight, WRITER)

    def is_full(self) -> bool:
        return self.size >= BATCH_BYTES or len(self.batch) >= self.sink.batch_entries

    def has_room(self) -> bool:
        """Raises what a finished write raised."""
        while self.flying and self.flying[0].write.done():
            self._land()
        return len(self.flying) < self.sink.in_flight

    def flush(self, *, at_once: bool = False) -> None:
        """Blocks while the sink is busy, which is what bounds a lane's memory."""
        if self.binlog:
            transactions = self.binlog.transactions
            self.checkpoint.position = transactions.position()
            if self.last_gtid:
                self.checkpoint.committed_at = commit_time(self.last_gtid)
            self.checkpoint.file = self.binlog.file or self.checkpoint.file
            # Otherwise the application could refill a key from the old row, and a job could read it.
            self.server.await_visible(transactions.touched())
        if self.batch.dirty:
            self.resolve(self.batch)
        if self.batch.failures:
            self.vet(Counter(letter.rule for letter in self.batch.letters()))
        if self.gate and self.binlog:
            self.gate.admit(self.binlog.transactions.touched())
        self.complete(self.batch)
        if self.held is not None:
            self.held.yield_to(self.batch)
        while not self.has_room():
            self._land()
        checkpoint = self.checkpoint
        due = checkpoint.due.keys() - (checkpoint.reconcile.causes if checkpoint.reconcile else ())
        commit = Commit(checkpoint.encode(), checkpoint.clock, None, True, due)
        batch, self.batch, self.size, self.unsaved = self.batch, Batch(), 0, False
        if at_once and not self.flying:
            self._write_here(batch, commit)
        else:
            self._launch(batch, commit)
        self.flushed_at = time.monotonic()

    def drain(self) -> None:
        self.flush()
        self.await_flying()

    def await_flying(self) -> None:
        while self.flying:
            self._land()

    def settle(self, inherited: GtidSet) -> None:
        """After the source failed: record that nothing went beyond the checkpoint, which spares a reconcile.

        That is known only once the checkpoint is past what a former leader may have sent.
        """
        self.await_flying()
        if self.last_saved and not self.sink.atomic:
            saved = Checkpoint.decode(self.last_saved).model_copy(update={"settled": True})
            if GtidSet.parse(saved.position.gtids).covers(inherited):
                self._write(Batch(), Commit(saved.encode(), saved.clock, None))

    def advance_clock(self, leap: bool) -> int:
        """Outrank all that was sent, and start an epoch. A replay must count alike, so this is saved before use."""
        self.drain()
        clock = self.checkpoint.clock
        # By the time, too: a checkpoint that was lost or restored doesn't know how far the clock once got.
        self.checkpoint.epoch = self.checkpoint.clock = max(clock + LEAP, time.time_ns() // 1000) if leap else clock + 1
        self.drain()
        return self.checkpoint.epoch

    def close(self) -> None:
        self.pool.shutdown(cancel_futures=True)

    def _launch(self, batch: Batch, commit: Commit) -> None:
        commit = replace(commit, earlier=self.flying[-1].write) if self.flying else commit
        self.flying.append(Flight(self.pool.submit(self._write, batch, commit), batch, commit))

    def _land(self) -> None:
        """Wait for the oldest write. A failure stays in the queue, so that no later checkpoint is saved."""
        try:
            self.flying[0].write.result()
        except MostlyRejected as rejected:
            wait([flight.write for flight in self.flying])  # Each has failed with it, and is sent again.
            self.vet(rejected.counts)
            flights, self.flying = self.flying, deque()
            for place, (_, batch, commit) in enumerate(flights):
                self._launch(batch, replace(commit, earlier=None, asks_first=place > 0))
        else:
            self.flying.popleft()

    def _write(self, batch: Batch, commit: Commit) -> None:
        count = len(batch)
        self.sink.write(batch, commit)
        self.counters.writes += count
        self.last_saved = commit.checkpoint

    def _write_here(self, batch: Batch, commit: Commit) -> None:
        """Spares the hand-over to a thread."""
        try:
            self._write(batch, commit)
        except Exception as error:
            self.flying.append(Flight(Future(), batch, commit))
            self.flying[0].write.set_exception(error)
            self._land()
