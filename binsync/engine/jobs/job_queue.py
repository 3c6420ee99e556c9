"""Putting jobs on a checkpoint's list. Too many small ones collapse into a reconcile. No I/O."""

from collections.abc import Collection, Iterable, Mapping

import structlog

from binsync.model.batch import Lookup
from binsync.model.checkpoint import Cascade, Cause, Checkpoint, Fanout, Reread, RuleState
from binsync.model.schema import Table, TableName
from binsync.model.values import Key

KEYS_PER_JOB = 500
MOST_FANOUTS = 200
OLDEST_SERIAL = 1  # For a job that everyone who is waiting already must wait for too.
KEYS_LISTED = 10_000  # The checkpoint is written with every batch, so it must stay small.

log = structlog.get_logger()


def require_reconcile(
    checkpoint: Checkpoint,
    rules: Iterable[str],
    reason: str,
    *,
    first_start: bool = False,
    lost_rows: bool = True,
    is_asked: bool = False,
    spares_cache: bool = False,
    serial: int | None = None,
) -> None:
    """A pass that is under way goes on, and another follows it."""
    for rule in rules:
        earlier = checkpoint.due.get(rule)
        cause = Cause(
            serial=serial or (earlier.serial if earlier else checkpoint.next_serial()),
            reason=reason,
            first_start=first_start,
            lost_rows=lost_rows,
            is_asked=is_asked,
            spares_cache=spares_cache,
        )
        checkpoint.make_due({rule: cause})


def active_rules(checkpoint: Checkpoint) -> list[str]:
    return [name for name, rule in checkpoint.rules.items() if rule.definition]


def is_complete(checkpoint: Checkpoint, rules: Iterable[str]) -> bool:
    """Whether every row of these rules has its entry."""
    pending = [checkpoint.due, checkpoint.reconcile.causes if checkpoint.reconcile else {}]
    return not any(rule in causes and causes[rule].lost_rows for rule in rules for causes in pending)


def has_room(checkpoint: Checkpoint) -> bool:
    lists = [job.keys for job in checkpoint.rereads] + [job.parents for job in checkpoint.cascades]
    return sum(map(len, lists + [job.keys for job in checkpoint.fanouts])) < KEYS_LISTED


def add_reread(
    checkpoint: Checkpoint,
    table: TableName,
    columns: tuple[str, ...],
    key: Key,
    *,
    reclaims: bool = False,
    serial: int | None = None,
) -> None:
    # The first job may be under way, and takes no more keys.
    for job in reversed(checkpoint.rereads[1:]):
        if (job.table, job.columns, job.reclaims) == (table, columns, reclaims) and len(job.keys) < KEYS_PER_JOB:
            job.keys.append(key)
            job.serial = min(job.serial, serial or job.serial)
            return
    serial = serial or checkpoint.next_serial()
    checkpoint.rereads.append(Reread(serial=serial, table=table, columns=columns, keys=[key], reclaims=reclaims))


def add_reclaim(checkpoint: Checkpoint, rule: str, table: Table, key: Key, serial: int | None) -> None:
    """Another row has given up the entry that this one gives too."""
    if has_room(checkpoint):
        add_reread(checkpoint, table.name, table.key, key, reclaims=True, serial=serial)
    else:
        require_reconcile(checkpoint, [rule], "many rows gave up shared entries", spares_cache=True, serial=serial)


def add_cascade(checkpoint: Checkpoint, table: TableName, columns: tuple[str, ...], key: Key, suspected: int) -> None:
    for job in reversed(checkpoint.cascades):
        alike = (job.table, job.columns, job.suspected) == (table, columns, suspected)
        if alike and not job.epoch and len(job.parents) < KEYS_PER_JOB:
            job.parents.append(key)
            return
    serial = checkpoint.next_serial()
    checkpoint.cascades.append(Cascade(serial=serial, table=table, columns=columns, parents=[key], suspected=suspected))


def add_fanout(checkpoint: Checkpoint, lookup: Lookup, keys: list[Key], after: Key) -> None:
    """One that is under way goes on; the changes that come meanwhile share one more."""
    alike = [job for job in checkpoint.fanouts if (job.rule, job.table, job.path, job.keys) == (*lookup, keys)]
    if len(alike) > 1:
        max(alike, key=lambda job: job.serial).after = after
    elif has_room(checkpoint) and len(checkpoint.fanouts) < MOST_FANOUTS:
        serial = checkpoint.next_serial()
        checkpoint.fanouts.append(Fanout(serial=serial, **lookup._asdict(), keys=keys, after=after))
    else:
        oldest = min((job.serial for job in checkpoint.fanouts), default=None)
        require_reconcile(checkpoint, [lookup.rule], "too many large fan-outs at once", serial=oldest)
        checkpoint.fanouts[:] = [job for job in checkpoint.fanouts if job.rule != lookup.rule]


def adopt_rules(checkpoint: Checkpoint, today: Mapping[str, RuleState]) -> None:
    """Bring the checkpoint in line with the config and the catalog."""
    reshaped = set()  # A copy of these can't go on: its place may be in another key, and its index may not fit.
    for name, state in today.items():
        stored = checkpoint.rules.get(name) or RuleState()
        checkpoint.rules[name] = adopted = updated(stored, state)
        edited = stored.definition != state.definition
        if edited and name in checkpoint.confirmed:  # It was confirmed for the rule as it then was.
            checkpoint.confirmed.remove(name)
        if edited or (stored.shape, bool(stored.paused)) != (adopted.shape, bool(adopted.paused)):
            reshaped.add(name)
        if state.paused and state.paused != stored.paused:
            log.error("rule paused, with its data kept", rule=name, cause=state.paused, invalidates=state.invalidates)
        if state.is_idle:
            require_reconcile(checkpoint, [name], "the rule was paused", is_asked=edited)
        elif edited:
            reason = "the rule changed" if stored.definition else "first start"
            require_reconcile(checkpoint, [name], reason, first_start=True, is_asked=True)
        elif stored.shape != adopted.shape:
            require_reconcile(checkpoint, [name], "its table's definition changed")
        if stored.paused and not state.paused:
            require_reconcile(checkpoint, [name], "the rule was paused", spares_cache=True)
    for name in checkpoint.rules.keys() - today.keys():
        checkpoint.rules[name].definition = checkpoint.rules[name].paused = ""
        checkpoint.rules[name].is_failing = False
        checkpoint.due.pop(name, None)
    for job in checkpoint.fanouts:
        job.after = None if job.rule in reshaped else job.after
    running = checkpoint.reconcile.causes if checkpoint.reconcile else ()
    if any(name not in today or today[name].is_idle or name in reshaped for name in running):
        abandon_reconcile(checkpoint, today)


def updated(stored: RuleState, today: RuleState) -> RuleState:
    edited = stored.definition != today.definition
    keeps_all = today.paused or not edited
    changes: dict[str, object] = {
        # Keys of an earlier template or table stay the rule's until a reconcile has removed them.
        "mirrored": sorted({*stored.mirrored, *today.mirrored}),
        "cached": sorted({*(stored.cached if keeps_all else ()), *today.cached}),
        "kept": sorted({*(stored.kept if keeps_all else ()), *today.kept}),  # A shard that was removed may come back.
        "may_fail": stored.may_fail and not edited,
        "is_untried": stored.is_untried or (edited and bool(stored.shape)),
    }
    if today.paused:  # Its data stays as it was written.
        changes |= stored.model_dump(include={"shape", "naming"})
        changes["spelled_by_table"] = stored.spelled_by_table and not edited
    return today.model_copy(update=changes)


def abandon_reconcile(checkpoint: Checkpoint, rules: Collection[str]) -> None:
    """Its rules are due again, so far as they are among these."""
    for name, cause in checkpoint.reconcile.causes.items() if checkpoint.reconcile else ():
        if name in rules:
            checkpoint.make_due({name: cause.model_copy(update={"lost_rows": True})})
    checkpoint.reconcile = None
