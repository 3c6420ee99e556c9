"""Requests that commands left in the sink become jobs."""

from binsync.config.model import Config
from binsync.engine.jobs import job_queue
from binsync.engine.plan.plan import Plan
from binsync.engine.safeguards.identity import addresses, rules_digest
from binsync.model.checkpoint import Cause, Checkpoint, Request
from binsync.model.lane_id import LaneId
from binsync.sinks.protocol import OwnedByRule, Sink


def addressed(request: Request, config: Config, lane: LaneId) -> Request:
    """With the config that it is for, since a confirmation must not pass to another."""
    return request.model_copy(update={"definitions": rules_digest(config, lane), "addresses": addresses(config, lane)})


def requests_for(plan: Plan, sink: Sink) -> list[Request]:
    requests = sink.state.requests()
    return [each for each in requests if each.definitions in ("", rules_digest(plan.config, plan.lane))]


def accept(request: Request, checkpoint: Checkpoint, footprints: OwnedByRule) -> None:
    if request.action == "retry":
        serial = checkpoint.retry.serial if checkpoint.retry else checkpoint.next_serial()
        checkpoint.retry = Cause(serial=serial, reason="dlq retry")
    else:
        rules = [rule for rule in job_queue.active_rules(checkpoint) if request.covers(rule)]
        is_resync = request.action == "resync"
        job_queue.require_reconcile(checkpoint, rules, request.action, lost_rows=is_resync, is_asked=is_resync)
        if request.allow_deletes:
            checkpoint.confirmed = sorted({*checkpoint.confirmed, *rules})
        if request.action != "resync":
            owned = filter(None, map(footprints.get, rules))
            checkpoint.reindex |= {name: request.action for each in owned for name in each.indices}
