"""What must hold before a lane writes. `check` reports the same problems."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from binsync.engine.plan.ownership import footprint
from binsync.engine.plan.plan import Plan
from binsync.engine.readback.expectation import Expectation
from binsync.engine.safeguards.forecast import rule_losses
from binsync.engine.safeguards.holds import eviction_problems
from binsync.engine.safeguards.neighbours import overlap_problems
from binsync.errors import ConfigError, Outage, Problem, Refused
from binsync.model.checkpoint import Checkpoint, Request
from binsync.model.lane_id import LaneId
from binsync.sinks.protocol import Sink
from binsync.source.binlog.client import nearest_file
from binsync.source.server import failover
from binsync.source.server.failover import Verdict
from binsync.source.server.preflight import server_problems
from binsync.source.server.server import Server


def require_settings(server: Server, sink: Sink, is_first: bool) -> None:
    """A lane that has run before waits for them to be put right: it may be looking at a failover in progress."""
    if problems := [*server_problems(server.session), *sink_problems(sink)]:
        raise Refused(problems) if is_first else Outage(str(Refused(problems)))


def sink_problems(sink: Sink) -> list[Problem]:
    return [Problem(sink.name, cause, fix) for cause, fix in sink.problems()]


def require_fit(plans: Sequence[Plan], checkpoints: Mapping[LaneId, Checkpoint | None]) -> None:
    """A rule that used to fit is paused instead: its table has changed, not the config."""
    edited = {plan.lane: plan.edited(checkpoints[plan.lane]) for plan in plans if plan.misfits}
    found = [(plan, rule) for plan in plans for rule in plan.misfits if rule in edited[plan.lane]]
    if found:
        problems = dict.fromkeys(plan.misfits[rule] for plan, rule in found)
        raise Refused(problems) if all(rule in plan.denied for plan, rule in found) else ConfigError(problems)


def foreign_problems(plan: Plan, sink: Sink, checkpoint: Checkpoint | None) -> dict[str, Problem]:
    """By rule. The keys of a rule that has run are its own; the name of its index may have passed to another."""
    new = plan.edited(checkpoint)
    footprints = {rule: footprint(plan, rule) for rule in plan.rules if rule in plan.bindings}
    doubtful = {
        rule: each if rule in new else replace(each, mirrored=(), streams=()) for rule, each in footprints.items()
    }
    return {
        rule: Problem(
            plan.config.where("rules", rule),
            f"rule `{rule}` would overwrite what binsync has no record of making in `{plan.lane}`: {what}",
            "use another name; or run `binsync resync --adopt`, which deletes from it all that MySQL doesn't give",
        )
        for rule, what in sorted(sink.foreign(doubtful, checkpoint).items())
    }


def require_own(plan: Plan, sink: Sink, checkpoint: Checkpoint | None, requests: Sequence[Request]) -> None:
    found = foreign_problems(plan, sink, checkpoint)
    adopted = {rule for rule in plan.rules if any(each.adopts(rule) for each in requests)}
    problems = [problem for rule, problem in found.items() if rule not in adopted]
    if problems := [*overlap_problems(plan, sink, checkpoint, adopted)] or problems:
        raise Refused(problems)


def require_lasting(plan: Plan, sink: Sink, checkpoint: Checkpoint | None) -> None:
    """A rule that has run is held back instead: the server has changed, not the config."""
    new, found = plan.edited(checkpoint), eviction_problems(plan, sink)
    if problems := [found[rule] for rule in found if rule in new and (checkpoint or not has_run(plan, sink, rule))]:
        raise ConfigError(problems)


def has_run(plan: Plan, sink: Sink, rule: str) -> bool:
    """Where the state may have been evicted, the rule's keys tell: they look like ours, and rows give most of them."""
    losses = rule_losses(Expectation(plan), sink, None, rule)
    is_given = bool(losses) and all(2 * loss.deleted <= loss.held for loss in losses)
    return is_given and not sink.foreign({rule: footprint(plan, rule)}, None)


def examine(checkpoint: Checkpoint, server: Server, atomic_sink: bool) -> Verdict:
    verdict = failover.judge(checkpoint, server.id, server.executed(), server.read_only, atomic_sink)
    if verdict is Verdict.CONTINUES and server.id == checkpoint.server and checkpoint.file:
        return failover.judge_file(checkpoint.file, nearest_file(server, checkpoint.file.number), server.read_only)
    return verdict


def unrelated_history(server: Server) -> Problem:
    return Problem(
        str(server.session.address),
        "it lacks the history that the sink was filled from: it is another server, or it was reset or restored",
        "correct source.url; or, to replace the sink's data with this server's, run `binsync resync`",
    )


def unanswered(where: str, error: Outage) -> Problem:
    login, reach = (
        "check the user, the password and the user's rights, and the URL's TLS parameters",
        "correct the URL, or start the server",
    )
    return Problem(where, str(error), login if error.is_misconfigured else reach)
