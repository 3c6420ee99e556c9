"""Deletes that follow a batch: the scans for its wildcards, and the second deletes of `again_after`."""

import time

from binsync.engine.jobs.job_queue import JobQueue
from binsync.engine.pipeline.outbox import Outbox
from binsync.sinks.capabilities import CachesKeys

AGAIN_SECONDS = 0.1


class WildcardScan:
    def __init__(self, jobs: JobQueue, store: CachesKeys, outbox: Outbox) -> None:
        self.jobs, self.store, self.outbox = jobs, store, outbox
        self.again_at = 0.0

    def step(self) -> bool:
        """Whether there is more to do at once."""
        checkpoint = self.jobs.checkpoint
        if time.monotonic() >= self.again_at and not self.store.delete_again():
            self.again_at = time.monotonic() + AGAIN_SECONDS
        if job := self.jobs.next_purge(time.time()) if checkpoint.purges else None:
            step = self.store.purge(job, checkpoint)
            job.scan = step.place or job.scan
            if step.is_done:
                self.jobs.finish(job)
            self.outbox.note_change()
        return bool(job) or time.monotonic() >= self.again_at
