"""Which scan takes a wildcard pattern. No I/O.

A key may be cached behind a running scan before a change arrives, so a new pattern waits for the next scan.
"""

from collections.abc import Callable, Collection, Sequence

from binsync.model.forms import Form
from binsync.model.jobs import Purge

MOST_CHARACTERS = 30_000  # Of one job's patterns. The checkpoint is written with every batch, so it must stay small.
SLACK = 0.25  # A second delete may be late by this share of its delay, so that few jobs wait.


def share_out(
    form: Form, patterns: Collection[str], purges: Sequence[Purge], now: float, next_serial: Callable[[], int]
) -> list[Purge]:
    """Add them to the jobs that wait, and return the new jobs that they need."""
    waiting, fresh = [job for job in purges if not job.scan], []
    if not (job := next((job for job in waiting if job.serial is not None), None)):
        fresh.append(job := Purge(serial=next_serial()))
    add(job, form.subject, patterns)
    if delay := form.amount / 1000:
        earliest, latest = now + delay, now + delay * (1 + SLACK)
        if not (job := next((job for job in waiting if earliest <= job.not_before <= latest), None)):
            fresh.append(job := Purge(serial=None, not_before=latest))
        add(job, form.subject, patterns)
    return fresh


def merged(jobs: Sequence[Purge]) -> Purge:
    whole = Purge(serial=min((job.serial for job in jobs if job.serial is not None), default=None))
    for job in jobs:
        for template, patterns in job.patterns.items():
            add(whole, template, patterns)
    return whole


def add(job: Purge, template: str, patterns: Collection[str] | None) -> None:
    """Too many collapse into all that their template can give."""
    known = job.patterns.get(template, [])
    job.patterns[template] = None if known is None or patterns is None else list({*known, *patterns})
    sizes = {each: sum(map(len, listed or ())) for each, listed in job.patterns.items()}
    while sum(sizes.values()) > MOST_CHARACTERS:
        largest = max(sizes, key=sizes.__getitem__)
        job.patterns[largest], sizes[largest] = None, 0
