"""The checkpoint that a leader starts from, with the repairs that the break before it calls for. No I/O."""

from typing import NamedTuple

from binsync.engine.jobs.job_queue import JobQueue
from binsync.engine.plan.ownership import rule_states
from binsync.engine.plan.plan import Plan
from binsync.model.checkpoint import Checkpoint, Position, RuleState
from binsync.model.job_requests import Repair
from binsync.model.jobs import CauseKind
from binsync.source.protocol import Offset, Verdict


class Break(NamedTuple):
    kind: CauseKind
    reason: str
    skips: bool = True  # The position leaps to the present.


BREAKS = {
    Verdict.UNPROVEN: Break(CauseKind.SOURCE_CHANGED, "the source changed in the middle of a write", skips=False),
    Verdict.DIVERGED: Break(CauseKind.SOURCE_CHANGED, "the new source lacks transactions that the sink has"),
    Verdict.PURGED: Break(CauseKind.LOG_UNAVAILABLE, "the binlog was purged"),
    Verdict.WITHHELD: Break(CauseKind.LOG_UNAVAILABLE, "gtid_mode changed, and MySQL withholds the earlier binlog"),
    Verdict.UNTRACEABLE: Break(CauseKind.SOURCE_CHANGED, "the source changed, and no GTIDs tell where to resume"),
    Verdict.RECAPTURED: Break(CauseKind.SOURCE_CHANGED, "`capture` changed"),
    Verdict.UNRELATED: Break(CauseKind.SOURCE_CHANGED, "resync from another history"),
}
# What a process remembers may be older than data that outlived the state, and a replay would take that back.
STATE_LOST = Break(CauseKind.STATE_LOST, "the sink lost its state")
CORRUPT_LOG = Break(CauseKind.LOG_UNAVAILABLE, "resync past a corrupt binlog")


def first_checkpoint(plan: Plan, may_have_run: bool) -> Checkpoint:
    """`may_have_run` where state may be evicted, so that `start: now` can't be trusted to spare only fresh keys."""
    checkpoint = Checkpoint(server=plan.source.id, position=Position(gtids=plan.as_of.encode()))
    if may_have_run:
        JobQueue(checkpoint).require(Repair(plan.rules, CauseKind.STATE_LOST, "first start"))
        for rule, state in rule_states(plan).items():  # A rule that is held back then knows its keys.
            checkpoint.rules[rule] = RuleState(mirrored=state.mirrored)
    return checkpoint


def repeats_part(known: Checkpoint, server: str) -> bool:
    """Another server may cut a transaction into other events, so one that is half applied is read from its start."""
    return server != known.server and bool(known.position.partial)


def resumed(known: Checkpoint, server: str, now: Offset, judged: Offset, broken: Break | None) -> Checkpoint:
    """`now` is from before the verdict. If a part is repeated, `judged` must cover all that the verdict found."""
    checkpoint, skips = known.model_copy(deep=True), bool(broken and broken.skips)
    if skips:
        checkpoint.position, checkpoint.file, checkpoint.read_at = Position(gtids=now.encode()), None, ""
        checkpoint.column_types, checkpoint.online_copies, checkpoint.source_notes = "", {}, ""
    checkpoint.skipped |= skips or repeats_part(known, server)  # A stream may have that part twice.
    if repeats_part(checkpoint, server):
        checkpoint.read_at = judged.encode()  # The position forgets that part, and a third server may lack it.
        checkpoint.ahead = None  # To get that far again would take one batch as large as the whole part.
    if server != checkpoint.server:
        checkpoint.created, checkpoint.altered = {}, {}
        checkpoint.source_notes = ""  # A rolling schema change alters each server by itself, without the binlog.
        # This server's last write of such a table would look like more of a load.
        checkpoint.restored = {name: at for name, at in checkpoint.restored.items() if name not in checkpoint.unproven}
        checkpoint.server, checkpoint.file = server, None
        checkpoint.position.partial, checkpoint.position.offset = "", 0
    if broken:
        jobs = JobQueue(checkpoint)
        jobs.abandon_reconcile()
        jobs.require(Repair(jobs.active_rules(), broken.kind, broken.reason))
    return checkpoint
