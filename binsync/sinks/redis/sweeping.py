"""Redis's part in a reconcile, and the scans for wildcards.

A reconcile first collects the mirrored keys that its rules own as suspects, and of sets their members. Each write
clears its entry, and those left after the copy are deleted. The same scan deletes the keys that the rules invalidate,
and bumps their counters.
"""

import time
from collections.abc import Callable, Sequence

from binsync.model import wildcards
from binsync.model.checkpoint import Checkpoint
from binsync.model.forms import Form, decoded
from binsync.model.jobs import KeySweep, Purge, Reconcile
from binsync.sinks.capabilities import Step
from binsync.sinks.protocol import OwnedByRule
from binsync.sinks.redis import keyspace
from binsync.sinks.redis.operations import Operations
from binsync.sinks.redis.primary import EVICTED, SWEPT, Primary
from binsync.sinks.redis.spellings import Spellings
from binsync.sinks.redis.walk import Walk


class Sweeper:
    """The loop's thread owns it."""

    def __init__(self, walk: Walk, spellings: Spellings) -> None:
        self.walk, self.primaries, self.spellings = walk, walk.primaries, spellings
        self.unlisted: tuple[Primary, list[tuple[bytes, str]], bytes, str | None] | None = None
        self.purging: tuple[Purge, str, Callable[[bytes], object]] | None = None

    def purge(self, job: Purge, checkpoint: Checkpoint) -> Step:
        if not self.walk.knows(job.scan):
            self.purging = None
            return Step(False, self.walk.start())
        if self.walk.is_resting():
            return Step(False)
        if self.purging is None or self.purging[0] is not job:
            listed = [pattern for patterns in job.patterns.values() for pattern in patterns or ()]
            whole = [template for template, patterns in job.patterns.items() if patterns is None]
            fits_listed, fits_whole = wildcards.matcher(listed), keyspace.matcher(whole)
            glob = keyspace.glob_for([*whole, *map(wildcards.expression, listed)])
            self.purging = job, glob, lambda key: fits_whole(key) or fits_listed(key)
        (_, glob, fits), started = self.purging, time.monotonic()
        primary, keys, place = self.walk.page(job.scan, glob)
        is_data = keyspace.matcher(checkpoint.data_patterns())
        if stale := [key for key in filter(fits, keys) if not (is_data(key) or key.startswith(b"binsync:"))]:
            primary.apply(Operations(stale=stale))  # type: ignore[arg-type]
        self.walk.rest(len(stale), at_least=time.monotonic() - started)
        return Step(place is None, place)

    def prepare(self, job: Reconcile, owned: OwnedByRule, checkpoint: Checkpoint) -> Step:
        def swept(rule: str, patterns: Sequence[str]) -> list[str]:
            spared = owned[rule].spared_at_first if job.causes[rule].first_start else ()
            return [] if job.causes[rule].spares_cache else [pattern for pattern in patterns if pattern not in spared]

        # A starved lane copies nothing, so it must suspect nothing.
        mirrored = [] if checkpoint.starved else [each for rule in job.causes for each in owned[rule].mirrored]
        cached = [pattern for rule in job.causes for pattern in swept(rule, owned[rule].cached)]
        counters = {rule: found for rule in job.causes if (found := swept(rule, owned[rule].counters))}
        scan, sharing, deleted = job.scan, list[str](), 0
        if not self.walk.knows(scan):
            for primary in self.primaries:
                primary.begin_collecting()
            for rule in (rule for rule in job.causes if owned[rule].collections):
                self.spellings.forget(rule)
            scan, self.unlisted = self.walk.start(), None
        if not (mirrored or cached or counters):
            return Step(True, scan)
        if self.unlisted is None:
            if self.walk.is_resting():
                return Step(False, scan)
            glob = keyspace.glob_for([*mirrored, *cached, *(each for found in counters.values() for each in found)])
            primary, keys, place = self.walk.page(scan, glob)
            deleted = self._invalidate(primary, keys, cached, counters, checkpoint)
            suspects, sharing = settle_owners(list(filter(keyspace.matcher(mirrored), keys)), job, owned, checkpoint)
            kinds = keyspace.collections(suspects, owned)
            primary.collect([key for key in suspects if key not in kinds])
            self.unlisted = primary, list(kinds.items()), b"0", place
        # The saved place passes a page only once all members of its sets are listed.
        primary, sets, cursor, place = self.unlisted
        done, cursor = primary.collect_members(sets, cursor) if sets else (0, cursor)
        self.unlisted = (primary, sets[done:], cursor, place) if sets[done:] else None
        sharing = [rule for rule in sharing if rule in owned]
        if self.unlisted:
            return Step(False, scan, sharing=sharing, deleted=deleted)
        return Step(place is None, place or scan, sharing=sharing, deleted=deleted)

    def list_keys(self, place: str, patterns: Sequence[str]) -> tuple[Step, list[str]]:
        place = place if self.walk.knows(place) else self.walk.start()
        _, keys, following = self.walk.page(place, keyspace.glob_for(patterns))
        return Step(following is None, following), [decoded(key) for key in filter(keyspace.matcher(patterns), keys)]

    def sweep_keys(self, job: KeySweep, kept: Callable[[list[str]], set[str]], checkpoint: Checkpoint) -> Step:
        if self.walk.is_resting():
            return Step(False)
        patterns, place = [*job.wiped, *job.pruned], job.scan if self.walk.knows(job.scan) else self.walk.start()
        primary, keys, following = self.walk.page(place, keyspace.glob_for(patterns))
        is_wiped, is_pruned = keyspace.matcher(job.wiped), keyspace.matcher(job.pruned)
        spared = kept([decoded(key) for key in keys if is_pruned(key) and not is_wiped(key)])
        keys = [key for key in keys if decoded(key) not in spared] if spared else keys
        cached = [pattern for pattern in patterns if pattern not in job.counters]
        deleted = self._invalidate(primary, keys, cached, {job.rule: job.counters}, checkpoint)
        return Step(following is None, following, deleted=deleted)

    def sweep(self, job: Reconcile, owned: OwnedByRule) -> Step:
        swept = {primary.sweep() for primary in self.primaries}
        repeat = EVICTED in swept and any(owned[rule].mirrored for rule in job.causes)
        return Step(swept <= {EVICTED, SWEPT}, repeat=repeat)

    def _invalidate(
        self,
        primary: Primary,
        keys: list[bytes],
        cached: list[str],
        counters: dict[str, list[str]],
        checkpoint: Checkpoint,
    ) -> int:
        is_data = keyspace.matcher(checkpoint.data_patterns())
        stale = [key for key in filter(keyspace.matcher(cached), keys) if not is_data(key)]
        is_mirrored = keyspace.matcher(
            p for rule in checkpoint.rules.values() if rule.definition for p in rule.mirrored
        )
        bumps = {
            Form("bump", rule): [(key,) for key in filter(keyspace.matcher(patterns), keys) if not is_mirrored(key)]
            for rule, patterns in counters.items()
        }
        if count := len(stale) + sum(map(len, bumps.values())):
            primary.apply(Operations(checkpoint.clock, stale=stale, formed=bumps))  # type: ignore[arg-type]
        self.walk.rest(count)
        return count


def settle_owners(
    keys: list[bytes], job: Reconcile, owned: OwnedByRule, checkpoint: Checkpoint
) -> tuple[list[bytes], list[str]]:
    """The suspects among the keys; and the other rules that may have written some, and so must be copied too."""
    for name, rule in checkpoint.rules.items():
        if rule.keeps_data:
            is_kept = keyspace.matcher(set(rule.mirrored).difference(owned[name].mirrored if name in owned else ()))
            keys = [key for key in keys if not is_kept(key)]
    others = ((name, rule) for name, rule in checkpoint.rules.items() if name not in job.causes and rule.mirrored)
    return keys, [name for name, rule in others if any(map(keyspace.matcher(rule.mirrored), keys))]
