"""The jobs that follow from an edited config or a changed table. No I/O."""

from collections.abc import Iterator, Mapping

import structlog

from binsync.engine.jobs.job_queue import JobQueue
from binsync.model.checkpoint import CauseKind, RuleState
from binsync.model.job_requests import Repair, Scope

log = structlog.get_logger()


def adopt_rules(jobs: JobQueue, today: Mapping[str, RuleState]) -> None:
    """Bring the checkpoint in line with the config and the catalog."""
    checkpoint = jobs.checkpoint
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
        for repair in repairs(name, stored, adopted):
            jobs.require(repair)
    for name in checkpoint.rules.keys() - today.keys():
        checkpoint.rules[name].definition = checkpoint.rules[name].paused = ""
        checkpoint.rules[name].is_failing = False
        jobs.forget_rule(name)
    jobs.restart_fanouts(reshaped)
    running = checkpoint.reconcile.causes if checkpoint.reconcile else ()
    if any(name not in today or today[name].is_idle or name in reshaped for name in running):
        jobs.abandon_reconcile()


def repairs(name: str, stored: RuleState, adopted: RuleState) -> Iterator[Repair]:
    edited = stored.definition != adopted.definition
    if adopted.is_idle:
        yield Repair([name], CauseKind.RULE_EDITED if edited else CauseKind.RULE_PAUSED, "the rule was paused")
    elif not stored.definition:
        yield Repair([name], CauseKind.FIRST_START, "first start", Scope.FIRST_START)
    elif edited:
        yield Repair([name], CauseKind.RULE_EDITED, "the rule changed", Scope.FIRST_START)
    elif stored.shape != adopted.shape:
        yield Repair([name], CauseKind.DDL, "its table's definition changed")
    if stored.paused and not adopted.paused:
        yield Repair([name], CauseKind.RULE_PAUSED, "the rule was paused", Scope.DATA)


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
