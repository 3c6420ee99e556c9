"""What is checked before any lane starts."""

import contextlib
from collections.abc import Sequence

from binsync.config.lanes import by_shard
from binsync.config.model import Config
from binsync.engine.jobs.requests import addressed, requests_for
from binsync.engine.plan.plan import Plan
from binsync.engine.runtime import preflight
from binsync.engine.safeguards.harms import harms
from binsync.engine.sink import open_sink
from binsync.errors import BinsyncError, ConfigError, Outage, Problem, Refused, outage_problem
from binsync.model.checkpoint import Request
from binsync.model.lane_id import LaneId
from binsync.source.registry import open_source


def validate(config: Config, lanes: Sequence[LaneId], request: Request | None) -> None:
    """Lanes retry by themselves, and each checks its own rules. So only a fault that every shard has stops them all."""
    faults = []
    for own in by_shard(lanes).values():
        try:
            return validate_rules(config, own, request)
        except BinsyncError as error:
            if isinstance(error, Outage) and not error.is_misconfigured:
                return None
            faults.append(error)
    raise faults[0]


def validate_rules(config: Config, lanes: Sequence[LaneId], request: Request | None) -> None:
    """So that a fault in one lane's rules keeps every lane from writing. Raises Outage if MySQL doesn't answer."""
    with contextlib.closing(open_source(config, lanes[0].shard).connect()) as source:
        if source.problems():
            return  # Each lane reports them.
        plans = sorted((Plan(config, lane, source) for lane in lanes), key=lambda plan: len(plan.targets))
        validate_fit(plans)
        if len(plans) > 1:
            validate_sinks(plans, request)


def validate_fit(plans: Sequence[Plan]) -> None:
    config, lanes, checkpoints = plans[0].config, [plan.lane for plan in plans], {}
    for lane in lanes if any(plan.misfits for plan in plans) else ():
        with contextlib.suppress(Outage), contextlib.closing(open_sink(config, lane)) as sink:
            checkpoints[lane] = sink.load().checkpoint
    # Behind a sink that doesn't answer, a misfit may be only a paused rule, which mustn't keep the others down.
    judged = [plan for plan in plans if plan.lane in checkpoints or not any(checkpoints.values())]
    preflight.require_fit(judged, dict.fromkeys(lanes) | checkpoints)


def validate_sinks(plans: Sequence[Plan], request: Request | None) -> None:
    """What one sink refuses of a first start or of an edit stops every lane.

    Otherwise each depends on its own sink alone, so no further one is asked once a lane is found that runs as it did.
    """
    problems: list[Problem] = []
    has_run = False
    for plan in plans:
        with contextlib.ExitStack() as stack:
            try:
                sink = stack.enter_context(contextlib.closing(open_sink(plan.config, plan.lane)))
                record = sink.load()
                if record.lease and not (has_run or (record.checkpoint and plan.edited(record.checkpoint))):
                    return
                has_run |= bool(record.lease)
                own = request and addressed(request, plan.config, plan.lane)
                preflight.require_lasting(plan, sink, record.checkpoint)
                problems += harms(plan, sink, record, own)
                if not has_run:
                    problems += preflight.sink_problems(sink)
                    preflight.require_own(plan, sink, None, [*requests_for(plan, sink), *filter(None, [own])])
            except ConfigError:
                raise
            except Refused as error:
                if sink.load().lease:  # Another process has started meanwhile.
                    return
                problems += error.problems
            except Outage as error:
                if has_run:
                    continue
                if not error.is_misconfigured:
                    return
                problems.append(outage_problem(plan.config.where("sinks", plan.lane.sink), error))
    if problems:
        raise Refused(dict.fromkeys(problems))
