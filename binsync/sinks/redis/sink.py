"""Redis as a sink.

A reconcile first collects the mirrored keys that its rules own as suspects, and of sets their members. Each write
clears its entry, and those left after the copy are deleted. The same scan deletes the keys that the rules invalidate,
and bumps their counters.
"""

import functools
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from binsync.model import wildcards
from binsync.model.batch import Address, Batch, Writes
from binsync.model.checkpoint import Checkpoint, Purge, Reconcile
from binsync.model.forms import Form
from binsync.sinks.keystore import KeyKind
from binsync.sinks.protocol import Commit, OwnedByRule, Record, Referrer, State
from binsync.sinks.redis import keyspace, occupants
from binsync.sinks.redis.client import Client
from binsync.sinks.redis.operations import Operations
from binsync.sinks.redis.primary import EVICTED, SWEPT, Primary
from binsync.sinks.redis.spellings import Spellings
from binsync.sinks.redis.state import RedisState
from binsync.sinks.redis.walk import Walk

OLDEST_VERSION = (6, 2)
STREAM_FIELDS = [b"op", b"table", b"gtid", b"ts", b"before", b"after"]
FOREIGN_STREAM = "its stream holds entries of another writer"


class Redis:
    atomic = True
    in_flight = 1
    batch_entries = 3000  # A script holds up Redis's other clients, so it is kept to a few milliseconds.
    linger_seconds = 0.1

    def __init__(self, url: str, deployment: str, lane: str) -> None:
        self.client = Client(url)
        self.name = self.client.name
        self.primaries = [Primary(self.client, RedisState(self.client, deployment, lane))]
        self.state: State = self.primaries[0].state
        self.spellings_prefix = f"binsync:{deployment}:{lane}:spellings:"
        self.checkpoint: Checkpoint | None = None  # The leader's own.
        self.may_wait = True  # Keys may be waiting for their second delete.
        self.unlisted: tuple[Primary, list[tuple[bytes, str]], bytes, str | None] | None = None
        self.purging: tuple[Purge, str, Callable[[bytes], object]] | None = None

    def parts(self, operations: Operations) -> list[tuple[Primary, Operations]]:
        """One for each primary, as each keeps the checkpoint."""
        return [(self.primaries[0], operations)]

    def problems(self) -> list[tuple[str, str]]:
        info = self.primaries[0].client.info("default")
        found = []
        if tuple(map(int, info["redis_version"].split(".")[:2])) < OLDEST_VERSION:
            found.append((f"it has version {info['redis_version']}", "upgrade it to 6.2 or later"))
        if info["role"] != "master":
            found.append(("it is a replica", "give the primary's URL"))
        return found

    def obstacles(self, footprints: OwnedByRule) -> list[tuple[str, str]]:
        infos = (primary.client.info("memory") for primary in self.primaries)
        full = (info for info in infos if 0 < int(info.get("maxmemory", 0)) <= int(info["used_memory"]))
        is_full = any(info["maxmemory_policy"] == "noeviction" for info in full)
        if is_full and any(each.mirrored for each in footprints.values()):
            return [("it is at its maxmemory, and takes no documents", "raise maxmemory, or delete keys")]
        return []

    def misfits(self, footprints: OwnedByRule) -> list[tuple[str, str]]:
        return []

    def eviction_policy(self) -> str:
        policies = (primary.client.info("memory").get("maxmemory_policy", "") for primary in self.primaries)
        return next((policy for policy in policies if policy.startswith("allkeys-")), "")

    def neighbours(self) -> dict[tuple[str, str], Record]:
        found = (pair for primary in self.primaries for pair in occupants.lanes(primary.client))
        return {lane: record for lane, record in found if record.checkpoint}

    def count_keys(self, patterns: Sequence[str], spared: Sequence[str]) -> tuple[Counter[KeyKind | None], bool]:
        counts = [occupants.count_keys(primary.client, patterns, spared) for primary in self.primaries]
        return sum((each for each, _ in counts), Counter[KeyKind | None]()), all(is_exact for _, is_exact in counts)

    def respelled(self, rule: str, keys: Mapping[str, str]) -> list[str]:
        return self.spellings.note(rule, keys)

    @functools.cached_property
    def spellings(self) -> Spellings:
        return Spellings(self.spellings_prefix, self.client, self.owner)

    def owner(self, key: str) -> Client:
        return self.client

    def foreign(self, footprints: OwnedByRule, checkpoint: Checkpoint | None) -> dict[str, str]:
        known = [pattern for rule in checkpoint.rules.values() for pattern in rule.mirrored] if checkpoint else []
        new = {rule: [p for p in footprint.mirrored if p not in known] for rule, footprint in footprints.items()}
        ours, unproven = keyspace.matcher(known), {rule: keyspace.matcher(new[rule]) for rule in new if new[rule]}
        found = {rule: FOREIGN_STREAM for rule, each in footprints.items() if self._has_foreign_entries(each.streams)}
        wanted = [pattern for patterns in new.values() for pattern in patterns]
        for key in (key for primary in self.primaries for key in keyspace.scan(primary.client, wanted)):
            for rule in [] if ours(key) else [rule for rule, matches in unproven.items() if matches(key)]:
                found[rule] = "keys that fit its template exist already"
                del unproven[rule]
            if not unproven:
                break
        if found and not checkpoint and self.eviction_policy():  # The state may be gone, and the keys our own.
            for rule in [rule for rule, what in found.items() if what != FOREIGN_STREAM]:
                if all(occupants.are_mirrored(primary.client, footprints[rule]) for primary in self.primaries):
                    del found[rule]
        return found

    def _has_foreign_entries(self, streams: Sequence[str]) -> bool:
        """`maxlen` would trim them. A stream that a consumer made empty, or that another shard feeds, is fine."""
        for client in (primary.client for primary in self.primaries):
            for key in keyspace.scan(client, list(streams)):
                oldest = (
                    client.call("XRANGE", key, "-", "+", "COUNT", 1) if client.call("TYPE", key) == b"stream" else []
                )
                if any(fields[::2] != STREAM_FIELDS for _, fields in oldest):
                    return True
        return False

    def is_damaged(self, checkpoint: Checkpoint) -> bool:
        return False  # The checkpoint shares the data's fate.

    def open(self, footprints: OwnedByRule, checkpoint: Checkpoint) -> set[str]:
        self.checkpoint, self.walk = checkpoint, Walk(self.primaries)
        return set()

    def write(self, batch: Batch, commit: Commit) -> None:
        for primary, part in self.parts(Operations.of(batch, commit.clock)):
            self.apply(primary, part, commit.checkpoint)
        if any(form.kind == "again" for form in batch.signals):
            self.may_wait = True

    def apply(self, primary: Primary, operations: Operations, checkpoint: str) -> None:
        """What a full server can't take is shed, with a checkpoint that says so."""
        ours = self.checkpoint
        if (ours and ours.starved and operations.needs_room()) or not primary.apply(operations, checkpoint):
            assert ours
            ours.starved = True
            starved = Checkpoint.decode(checkpoint).model_copy(update={"starved": True})
            primary.apply(operations.shed(), starved.encode())

    def rejections(self, target: str, writes: Writes, checkpoint: Checkpoint) -> dict[Address, str]:
        return {}

    def taken(self, target: str, addresses: Sequence[Address], job: Reconcile | None) -> list[Address]:
        parts = self.parts(Operations(stale=addresses))
        return [key for primary, part in parts for key in primary.taken(part.stale, bool(job))]

    def has_room(self) -> bool:
        return all(primary.has_room() for primary in self.primaries)

    def delete_again(self) -> bool:
        if not self.may_wait:
            return False
        self.may_wait = False  # First, since a write may set it meanwhile.
        counts = [primary.delete_again() for primary in self.primaries]
        if any(waiting for _, waiting in counts):
            self.may_wait = True
        return any(deleted == keyspace.PAGE for deleted, _ in counts)

    def purge(self, job: Purge, checkpoint: Checkpoint) -> bool:
        job.scan = job.scan if self.walk.knows(job.scan) else self.walk.start()
        if self.walk.is_resting():
            return False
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
        job.scan = place or job.scan
        return place is None

    def prepare(self, job: Reconcile, footprints: OwnedByRule, checkpoint: Checkpoint) -> bool:
        def owned(rule: str, patterns: Sequence[str]) -> list[str]:
            spared = footprints[rule].spared_at_first if job.causes[rule].first_start else ()
            return [] if job.causes[rule].spares_cache else [pattern for pattern in patterns if pattern not in spared]

        # A starved lane copies nothing, so it must suspect nothing.
        mirrored = [] if checkpoint.starved else [each for rule in job.causes for each in footprints[rule].mirrored]
        cached = [pattern for rule in job.causes for pattern in owned(rule, footprints[rule].cached)]
        counters = {rule: found for rule in job.causes if (found := owned(rule, footprints[rule].counters))}
        if not self.walk.knows(job.scan):
            for primary in self.primaries:
                primary.begin_collecting()
            for rule in (rule for rule in job.causes if footprints[rule].collections):
                self.spellings.forget(rule)
            job.scan, self.unlisted = self.walk.start(), None
        if not (mirrored or cached or counters):
            return True
        if self.unlisted is None:
            if self.walk.is_resting():
                return False
            glob = keyspace.glob_for([*mirrored, *cached, *(each for found in counters.values() for each in found)])
            primary, keys, place = self.walk.page(job.scan, glob)
            self._invalidate(primary, keys, cached, counters, checkpoint)
            suspects = self._settle_owners(list(filter(keyspace.matcher(mirrored), keys)), job, footprints, checkpoint)
            kinds = keyspace.collections(suspects, footprints)
            primary.collect([key for key in suspects if key not in kinds])
            self.unlisted = primary, list(kinds.items()), b"0", place
        # The saved place passes a page only once all members of its sets are listed.
        primary, sets, cursor, place = self.unlisted
        done, cursor = primary.collect_members(sets, cursor) if sets else (0, cursor)
        self.unlisted = (primary, sets[done:], cursor, place) if sets[done:] else None
        if self.unlisted:
            return False
        job.scan = place or job.scan
        return place is None

    def _invalidate(
        self,
        primary: Primary,
        keys: list[bytes],
        cached: list[str],
        counters: dict[str, list[str]],
        checkpoint: Checkpoint,
    ) -> None:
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

    def _settle_owners(
        self, keys: list[bytes], job: Reconcile, footprints: OwnedByRule, checkpoint: Checkpoint
    ) -> list[bytes]:
        """A key that another rule may have written is a suspect only if that rule is copied too."""
        for name, rule in checkpoint.rules.items():
            is_copied = name in job.causes and not rule.paused
            if is_copied or not rule.mirrored or not any(map(theirs := keyspace.matcher(rule.mirrored), keys)):
                continue
            if rule.paused:  # It keeps its data.
                keys = [key for key in keys if not theirs(key)]
            elif name in footprints:
                job.causes[name] = next(iter(job.causes.values())).model_copy(update={"spares_cache": True})
        return keys

    def sweep(self, job: Reconcile, footprints: OwnedByRule, checkpoint: Checkpoint) -> bool:
        swept = {primary.sweep() for primary in self.primaries}
        if EVICTED in swept and any(footprints[rule].mirrored for rule in job.causes):
            checkpoint.make_due(job.causes)
        if swept - {EVICTED, SWEPT}:
            return False
        checkpoint.reconcile = None
        for primary in self.primaries:
            primary.end_sweep(checkpoint.encode())
        return True

    def referrers(self, footprints: OwnedByRule, tokens: Sequence[str], before: int) -> list[Referrer]:
        return []  # Keys can't be searched by their content, so the engine reconciles instead.

    def can_roll_back(self, checkpoint: Checkpoint, index: str) -> bool:
        return False

    def publish(self, checkpoint: Checkpoint) -> None:
        pass

    def close(self) -> None:
        self.client.close()
