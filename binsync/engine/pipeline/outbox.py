"""The batch that is being filled, and its way out."""

import time

from binsync.engine.jobs.snapshot_window import SnapshotWindow
from binsync.engine.monitoring.repairs import note_gtids
from binsync.engine.pipeline.finishing import Finisher
from binsync.engine.pipeline.flights import Flights
from binsync.engine.pipeline.table_route import Route
from binsync.engine.plan.active_plan import ActivePlan
from binsync.engine.safeguards.delete_limits import DeleteLimits
from binsync.model.batch import Batch
from binsync.model.checkpoint import Checkpoint
from binsync.sinks.protocol import Commit
from binsync.source.protocol import ChangeStream, Offset

BATCH_BYTES = 4 << 20
GROWTH = 6  # Times the usual entries, for a batch that waits for a busy sink.
MOST_GROWN = 18_000  # Entries. Kafka's client holds a copy of each, beside the lane's two batches.
LEAP = 10**8  # More entries than were ever in flight.


class Outbox:
    """The dispatcher and the jobs fill `batch`, and change the checkpoint. A flush sends the two together."""

    def __init__(
        self,
        active: ActivePlan,
        stream: ChangeStream[Route],
        finisher: Finisher,
        window: SnapshotWindow,
        flights: Flights,
    ) -> None:
        self.active, self.stream, self.finisher, self.window, self.flights = active, stream, finisher, window, flights
        self.checkpoint, self.sink, self.counters = active.checkpoint, flights.sink, flights.activity.counters
        self.batch, self.limits = Batch(), DeleteLimits(active, flights)
        self.size = 0  # Roughly, in bytes.
        self.is_following = self.is_unsaved = False
        self.flushed_at = 0.0
        self.started_at = active.plan.as_of  # Covers all that a former leader read from this history.

    def start_stream(self) -> None:
        self.stream.start()
        self.is_following = True

    def note_change(self, size: int = 0) -> None:
        """Of the checkpoint, or of the batch by so many bytes."""
        self.size, self.is_unsaved = self.size + size, True

    def is_full(self, times: int = 1) -> bool:
        entries = len(self.batch) - self.finisher.hot_rows.uncounted(self.batch)
        return self.size >= times * BATCH_BYTES or entries >= times * self.sink.writer.batch_entries

    def may_grow(self) -> bool:
        """Whether a full batch may take more while its sink is busy, which makes up for a distant sink's round trip.

        Only a sink that takes one batch at a time needs that.
        """
        writer = self.sink.writer
        if writer.in_flight > 1 or self.replay_may_differ():  # The next leader would overtake only a usual batch.
            return False
        if any(self.batch.dirty.values()):  # These documents have yet to be read, so `size` doesn't count them.
            return False
        return self.size < 2 * BATCH_BYTES and len(self.batch) < min(GROWTH * writer.batch_entries, MOST_GROWN)

    def replay_may_differ(self) -> bool:
        """Whether the next leader may meet changes that the sink already has, and in another order."""
        return not (self.active.source.traits.repeats_order or self.sink.atomic)

    def is_behind_sink(self) -> bool:
        """Whether the sink has values from further on in the log, which a flush now would take back."""
        if not (ahead := self.checkpoint.ahead) or (passed := self.stream.passed).covers(self.started_at):
            return False
        goal, here = ahead.position, self.stream.bookmark().position
        is_within = here.partial == goal.partial and here.offset >= goal.offset
        return not (
            passed.covers(passed.parse(goal.gtids)) and (is_within or passed.covers(passed.parse(goal.partial)))
        )

    def await_visible(self) -> Offset:
        """Until a read sees all that the stream has delivered, which it returns."""
        self.active.source.await_visible(touched := self.stream.touched())
        return touched

    def flush(self, *, at_once: bool = False) -> None:
        """Blocks while the sink is busy, which is what bounds a lane's memory."""
        checkpoint, before, touched = self.checkpoint, self.checkpoint.position, None
        source = self.active.source
        if self.is_following:
            source.expect_visible(touched := self.stream.touched())  # It answers while the checkpoint is encoded.
            checkpoint.ahead = None  # The loop has read that far again.
            checkpoint.position, committed_at, file, checkpoint.source_notes = self.stream.bookmark()
            checkpoint.committed_at, checkpoint.file = committed_at or checkpoint.committed_at, file or checkpoint.file
            if checkpoint.read_at and (passed := self.stream.passed).covers(passed.parse(checkpoint.read_at)):
                checkpoint.read_at = ""  # The position says as much, and also in a form that another server knows.
            if self.finisher.may_read(self.batch):
                source.await_visible(touched)
        self.finisher.finish(self.batch, touched)
        self.limits.vet(self.batch)
        if checkpoint.waived and self.is_following:
            self.limits.end_waivers(self.stream.passed)
        if checkpoint.due or checkpoint.key_sweeps or checkpoint.comparisons:
            note_gtids(checkpoint, before, self.active.plan.as_of)
        self.window.yield_to(self.batch)
        staged = None if self.flights.has_room() else self.sink.writer.stage(self.batch, checkpoint.clock)
        self.flights.await_room()
        due = about_to_copy(checkpoint) if checkpoint.due or checkpoint.comparisons else ()
        if not self.sink.keeps_state and (self.batch or self.sink.writes_every_commit):
            checkpoint.batches += 1
        commit = Commit(
            checkpoint.encode(), checkpoint.clock, None, True, due, checkpoint.starved, checkpoint.batches, staged
        )
        if touched is not None:  # Otherwise the application could refill a key from the old row.
            source.await_visible(touched)
        batch, self.batch, self.size, self.is_unsaved = self.batch, Batch(), 0, False
        if at_once and not self.flights.flying:
            self.flights.write_here(batch, commit)
        else:
            self.flights.launch(batch, commit)
        self.flushed_at = time.monotonic()

    def drain(self) -> None:
        self.flush()
        self.flights.await_all()
        if self.is_unsaved:  # A batch in flight has had deletes counted.
            self.drain()

    def begin_epoch(self, leap: bool) -> int:
        """Outrank all that was sent. A replay must count alike, so the clock is saved before it is used."""
        self.drain()
        clock, unsaved = self.checkpoint.clock, 1 if self.sink.writer.follows_time else LEAP
        # By the time, too: a checkpoint that was lost or restored doesn't know how far the clock once got.
        epoch = max(clock + unsaved, time.time_ns() // 1000) if leap else clock + 1
        self.checkpoint.epoch = self.checkpoint.clock = epoch
        self.drain()
        self.active.stamp.epoch = epoch
        return epoch


def about_to_copy(checkpoint: Checkpoint) -> set[str]:
    due = checkpoint.due.keys() - (checkpoint.reconcile.causes if checkpoint.reconcile else ())
    return due.union(job.rule for job in checkpoint.comparisons if not job.started_at)
