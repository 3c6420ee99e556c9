"""Redis as a sink: what stands in its way, and each batch's way to its primaries."""

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from binsync.config.sections import Output
from binsync.model.batch import Address, Batch
from binsync.model.checkpoint import Checkpoint
from binsync.model.jobs import Reconcile
from binsync.sinks.capabilities import CauseAndFix, KeepsState, Step
from binsync.sinks.contents import Contents
from binsync.sinks.protocol import Commit, Opened, OwnedByRule, Written, full
from binsync.sinks.redis import keyspace, needs, occupants
from binsync.sinks.redis.cache import Cache
from binsync.sinks.redis.client import Client
from binsync.sinks.redis.contents import RedisContents
from binsync.sinks.redis.operations import Operations
from binsync.sinks.redis.primary import Primary, Unfinished
from binsync.sinks.redis.second_deletes import SecondDeletes
from binsync.sinks.redis.spellings import Spellings
from binsync.sinks.redis.state import RedisState
from binsync.sinks.redis.sweeping import Sweeper
from binsync.sinks.redis.trials import ALLOW_SCRIPTS, Trials
from binsync.sinks.redis.walk import Walk

USE_STATE = "give this sink `state: OTHER_SINK`, and `invalidate` and `bump` will work with plain commands"
STREAM_FIELDS = [b"op", b"table", b"gtid", b"ts", b"before", b"after"]


class Redis(Cache, KeepsState):
    atomic = True

    def __init__(self, url: str, deployment: str, lane: str, outputs: Sequence[Output] = ()) -> None:
        self.client = Client(url)
        self.name = self.client.name
        self.primaries = [Primary(self.client, RedisState(self.client, deployment, lane))]
        self.state = self.primaries[0].state
        self.prefix, self.outputs = f"binsync:{deployment}:{lane}", outputs
        self.sweeper: Sweeper  # Once it is open.

    def parts(self, operations: Operations) -> list[tuple[Primary, Operations]]:
        """One for each primary, as each keeps the checkpoint."""
        return [(self.primaries[0], operations)]

    def servers(self) -> list[Client]:
        return [primary.client for primary in self.primaries]

    def trials(self) -> Trials:
        return Trials(self.prefix, self.client)

    def denials(self, is_thorough: bool) -> list[CauseAndFix]:
        trials = self.trials()
        if refusal := trials.script_refusal():
            return [(f"{refusal}, so it can't keep the lane's state", f"{USE_STATE}; or {ALLOW_SCRIPTS}")]
        return trials.denials(needs.with_scripts(self.outputs), self.outputs) if is_thorough else []

    def obstacles(self, owned: OwnedByRule) -> list[CauseAndFix]:
        infos = (primary.client.info("memory") for primary in self.primaries)
        full = (info for info in infos if 0 < int(info.get("maxmemory", 0)) <= int(info["used_memory"]))
        is_full = any(info["maxmemory_policy"] == "noeviction" for info in full)
        if is_full and any(each.mirrored for each in owned.values()):
            return [("it is at its maxmemory, and takes no documents", "raise maxmemory, or delete keys")]
        return []

    def identity(self) -> str:
        database = self.primaries[0].client.pool.connection_kwargs.get("db") or 0
        return f"{Walk(self.primaries).servers}/{database}"

    def data_faults(self, owned: OwnedByRule) -> dict[str, CauseAndFix]:
        """Nothing tells that a key was evicted, so only one with a `ttl` may be."""
        lasting = {rule: each for rule, each in owned.items() if {*each.mirrored} - each.lifetimes.keys()}
        if not (lasting and (policy := self.eviction_policy())):
            return {}
        evicts = f"under maxmemory-policy {policy}, Redis may evict"
        fix = "use noeviction or a volatile-* policy, or another Redis for this output"
        partial = f"{evicts} a `set` or `zset`, which would come back partial", fix
        missing = f"{evicts} a key without `ttl`, which would stay missing", f"give the output a `ttl`; or {fix}"
        return {rule: partial if each.collections else missing for rule, each in lasting.items()}

    def respelled(self, rule: str, keys: Mapping[str, str]) -> list[str]:
        return self.spellings.note(rule, keys)

    @functools.cached_property
    def spellings(self) -> Spellings:
        return Spellings(f"{self.prefix}:spellings:", self.client, self.owner)

    @functools.cached_property
    def second_deletes(self) -> SecondDeletes:
        return SecondDeletes(self.client)

    def states(self) -> Iterable[RedisState]:
        """Each copy of the state."""
        return [self.primaries[0].state]

    def owner(self, key: str) -> Client:
        return self.client

    def foreign(self, owned: OwnedByRule, checkpoint: Checkpoint | None) -> dict[str, str]:
        known = [pattern for rule in checkpoint.rules.values() for pattern in rule.mirrored] if checkpoint else []
        new = {rule: [p for p in owned_keys.mirrored if p not in known] for rule, owned_keys in owned.items()}
        ours, unproven = keyspace.matcher(known), {rule: keyspace.matcher(new[rule]) for rule in new if new[rule]}
        found: dict[str, str] = {}
        wanted = [pattern for patterns in new.values() for pattern in patterns]
        for key in (key for primary in self.primaries for key in keyspace.scan(primary.client, wanted)):
            for rule in [] if ours(key) else [rule for rule, matches in unproven.items() if matches(key)]:
                found[rule] = "keys that fit its template exist already"
                del unproven[rule]
            if not unproven:
                break
        if found and not checkpoint and self.may_evict():  # The state may be gone, and the keys our own.
            for rule in list(found):
                if all(occupants.are_mirrored(primary.client, owned[rule]) for primary in self.primaries):
                    del found[rule]
        fed = (rule for rule, each in owned.items() if self._has_foreign_entries(each.streams))
        return dict.fromkeys(fed, "its stream holds entries of another writer") | found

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

    def open(self, owned: OwnedByRule, checkpoint: Checkpoint) -> Opened:
        """The state's revision has fenced former leaders already."""
        self.sweeper = Sweeper(Walk(self.primaries), self.spellings)
        return Opened()

    def stage(self, batch: Batch, clock: int) -> Operations:
        return self.primaries[0].with_shares(Operations.of(batch, clock))

    def write(self, batch: Batch, commit: Commit) -> Written:
        written = self.send(commit.staged or Operations.of(batch, commit.clock), commit)
        if any(form.kind == "again" for form in batch.signals):
            self.second_deletes.note_batch()
        return written

    def send(self, operations: Operations, commit: Commit) -> Written:
        return self.apply(self.primaries[0], operations, commit)

    def apply(self, primary: Primary, operations: Operations, commit: Commit) -> Written:
        """What a full server can't take is shed, with a checkpoint that says so."""
        is_known_full = commit.is_full and operations.needs_room()
        if not is_known_full and not (written := primary.apply(operations, commit.checkpoint)).is_full:
            return written
        try:
            return replace(primary.apply(operations.shed(), full(commit.checkpoint)), is_full=True)
        except Unfinished as error:
            error.written = replace(error.written, is_full=True)
            raise

    def contents(self, owned: OwnedByRule, known: Collection[str], spared: Sequence[str]) -> Contents:
        return RedisContents(self.client, self.servers(), owned, spared)

    def taken(self, target: str, addresses: Sequence[Address], job: Reconcile | None) -> list[Address]:
        parts = self.parts(Operations(stale=addresses))
        return [key for primary, part in parts for key in primary.taken(part.stale, bool(job))]

    def has_room(self) -> bool:
        return all(primary.has_room() for primary in self.primaries)

    def delete_again(self) -> bool:
        return self.second_deletes.step(self.states())

    def prepare(self, job: Reconcile, owned: OwnedByRule, checkpoint: Checkpoint) -> Step:
        return self.sweeper.prepare(job, owned, checkpoint)

    def sweep(self, job: Reconcile, owned: OwnedByRule, checkpoint: Checkpoint) -> Step:
        return self.sweeper.sweep(job, owned)

    def end_sweep(self) -> None:
        for primary in self.primaries:
            primary.end_sweep()

    def close(self) -> None:
        self.client.close()
