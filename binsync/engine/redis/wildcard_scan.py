"""Pending wildcard patterns, as jobs in the checkpoint. No I/O.

A key may be cached behind a running scan before a change arrives, so a new pattern waits for the next scan.
"""

from collections.abc import Collection

from binsync.model.batch import Batch
from binsync.model.checkpoint import Checkpoint, Purge

MOST_CHARACTERS = 30_000  # Of one job's patterns. The checkpoint is written with every batch, so it must stay small.
SLACK = 0.25  # A second delete may be late by this share of its delay, so that few jobs wait.


def take_patterns(batch: Batch, checkpoint: Checkpoint, now: float) -> None:
    for form in [form for form in batch.signals if form.kind == "wildcard"]:
        if not (patterns := batch.signals.pop(form)):
            continue
        waiting = [job for job in checkpoint.purges if not job.scan]
        if not (job := next((job for job in waiting if job.serial is not None), None)):
            checkpoint.purges.append(job := Purge(serial=checkpoint.next_serial()))
        add(job, form.subject, patterns)
        if delay := form.amount / 1000:
            earliest, latest = now + delay, now + delay * (1 + SLACK)
            if not (job := next((job for job in waiting if earliest <= job.not_before <= latest), None)):
                checkpoint.purges.append(job := Purge(serial=None, not_before=latest))
            add(job, form.subject, patterns)


def add(job: Purge, template: str, patterns: Collection[str] | None) -> None:
    """Too many collapse into all that their template can give."""
    known = job.patterns.get(template, [])
    job.patterns[template] = None if known is None or patterns is None else list({*known, *patterns})
    sizes = {each: sum(map(len, listed or ())) for each, listed in job.patterns.items()}
    while sum(sizes.values()) > MOST_CHARACTERS:
        largest = max(sizes, key=sizes.__getitem__)
        job.patterns[largest], sizes[largest] = None, 0


def current(checkpoint: Checkpoint, now: float) -> Purge | None:
    """The job whose scan is under way; else all that are due, as one."""
    if running := next((job for job in checkpoint.purges if job.scan), None):
        return running
    due = [job for job in checkpoint.purges if job.not_before <= now]
    if len(due) < 2:
        return due[0] if due else None
    merged = Purge(serial=min((job.serial for job in due if job.serial is not None), default=None))
    for job in due:
        for template, patterns in job.patterns.items():
            add(merged, template, patterns)
    checkpoint.purges[:] = [merged, *(job for job in checkpoint.purges if job.not_before > now)]
    return merged
