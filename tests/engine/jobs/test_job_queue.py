"""How causes merge. No server is needed."""

import itertools

from binsync.engine.jobs.job_queue import JobQueue
from binsync.model.checkpoint import Checkpoint, Position, RuleState
from binsync.model.job_requests import Repair, Scope
from binsync.model.jobs import CauseKind

RUNNING = RuleState(definition="first", shape="s", mirrored=["t:.*"], cached=["page:.*"])


def settled():
    return Checkpoint(server="s", position=Position(), rules={"t": RUNNING.model_copy()})


def test_no_order_of_causes_loses_a_sweep_or_a_request():
    kinds = {
        "copy": (CauseKind.SINK_FULL, Scope.DATA),
        "edit": (CauseKind.RULE_EDITED, Scope.FIRST_START),
        "gap": (CauseKind.GAP, Scope.EVERYTHING),
    }
    for order in (each for size in (1, 2, 3) for each in itertools.product(kinds, repeat=size)):
        checkpoint = settled()
        for kind in order:
            JobQueue(checkpoint).require(Repair(["t"], kinds[kind][0], kind, kinds[kind][1]))
        cause = checkpoint.due["t"]
        assert (cause.serial, cause.spares_cache, cause.is_asked) == (1, {*order} == {"copy"}, "edit" in order)
        assert cause.first_start == ("edit" in order and "gap" not in order)
