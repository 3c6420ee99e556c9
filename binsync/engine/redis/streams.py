"""What a lane with streams does besides: it applies the log a transaction at a time, and marks what the log lacks."""

import time
from collections.abc import Callable, Iterable, Sequence

from binsync.config.sections import Role
from binsync.engine.pipeline.writer import Outbox
from binsync.engine.plan.plan import Plan
from binsync.mapping.structures import add_gap
from binsync.model.batch import Batch
from binsync.model.checkpoint import Checkpoint
from binsync.source.binlog import events
from binsync.source.binlog.transactions import Entry


def fed_rules(plan: Plan) -> list[str]:
    """Paused ones too, which DDL may bring back in the middle of a block."""
    streams = ((name, each) for name, rule in plan.rules.items() for each in rule.to if each.role is Role.CHANGE)
    return list(dict.fromkeys(name for name, output in streams if output.sink == plan.lane.name))


def apply_each(
    entries: list[Entry],
    ends: Sequence[tuple[int, bytes | None]],
    apply: Callable[[list[Entry]], None],
    plan: Callable[[], Plan],
    outbox: Outbox,
) -> None:
    """Whatever changed rows without events asks for a reconcile, and that replaces the rule's cause."""
    rules, due, start = fed_rules(plan()), outbox.checkpoint.due, 0
    for end, gtid in ends:
        if end > start:
            outbox.batch.origin = (events.gtid_text(gtid), events.HEADER.unpack_from(gtid)[0]) if gtid else now()
            causes = list(map(due.get, rules))
            apply(entries[start:end])
            if due:
                lacking = (rule for rule, cause in zip(rules, causes, strict=True) if due.get(rule) is not cause)
                add_gaps(plan(), lacking, outbox.batch)
        start = end


def mark_absence(plan: Plan, checkpoint: Checkpoint, batch: Batch) -> None:
    """For rules that were paused or removed, and for all if the position leapt. Call it before adopting the plan."""
    stored = {rule: checkpoint.rules[rule] for rule in fed_rules(plan) if rule in checkpoint.rules}
    origin, batch.origin = batch.origin, now()
    add_gaps(
        plan, (rule for rule, was in stored.items() if checkpoint.skipped or was.paused or not was.definition), batch
    )
    batch.origin, checkpoint.skipped = origin, False


def retry_refused(plan: Plan, rules: Iterable[str], outbox: Outbox) -> None:
    """A gap either resumes a stream whose key had the wrong type, or renews its dead letter."""
    streams = {form.subject: rule for rule in rules for binding in plan.bindings[rule] for form in binding.feeds}
    letters = outbox.sink.state.letters() if streams else ()
    if refused := {streams[letter.entry] for letter in letters if letter.entry in streams}:
        outbox.batch.origin = now()
        add_gaps(plan, refused, outbox.batch)
        outbox.drain()


def add_gaps(plan: Plan, rules: Iterable[str], batch: Batch) -> None:
    for binding in (binding for rule in rules for binding in plan.bindings.get(rule, ())):
        for form in binding.feeds:
            add_gap(form, binding.table.name, batch)


def now() -> tuple[str, int]:
    """The origin of a gap that no transaction made."""
    return "", int(time.time())
