"""What must hold before a lane writes. `check` reports the same problems."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from binsync.checkpoint import Checkpoint, Request
from binsync.engine import history, identity
from binsync.engine.expectation import Expectation
from binsync.engine.footprints import footprint
from binsync.engine.forecast import rule_loss, rule_yield
from binsync.engine.history import Verdict
from binsync.engine.holds import eviction_problems
from binsync.engine.leadership import is_alive
from binsync.engine.neighbours import overlap_problems
from binsync.engine.plan import Plan
from binsync.engine.spellings import unknown_spellings
from binsync.errors import ConfigError, Outage, Problem, Refused
from binsync.sinks.protocol import Record, Sink
from binsync.source.binlog import nearest_file
from binsync.source.preflight import server_problems
from binsync.source.server import Server


def require_settings(server: Server, sink: Sink, is_first: bool) -> None:
    """A lane that has run before waits for them to be put right: it may be looking at a failover in progress."""
    if problems := [*server_problems(server.session), *sink_problems(sink)]:
        raise Refused(problems) if is_first else Outage(str(Refused(problems)))


def sink_problems(sink: Sink) -> list[Problem]:
    return [Problem(sink.name, cause, fix) for cause, fix in sink.problems()]


def require_fit(plans: Sequence[Plan], checkpoints: Mapping[str, Checkpoint | None]) -> None:
    """A rule that used to fit is paused instead: its table has changed, not the config."""
    found = [(plan, rule) for plan in plans for rule in plan.misfits if rule in plan.edited(checkpoints[plan.lane])]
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
    new = plan.edited(checkpoint)
    if problems := [problem for rule, problem in eviction_problems(plan, sink).items() if rule in new]:
        raise ConfigError(problems)


def require_harmless(plan: Plan, sink: Sink, record: Record, requests: Sequence[Request]) -> None:
    if problems := harms(plan, sink, record, requests):
        raise Refused(problems)


def harms(plan: Plan, sink: Sink, record: Record, requests: Sequence[Request]) -> list[Problem]:
    """What this config would do to the sink's data, and nobody has confirmed. The requests are for these rules."""
    checkpoint, lease = record.checkpoint, record.lease
    new = plan.edited(checkpoint) & plan.bindings.keys()
    problems = list(filter(None, (unknown_spellings(plan, rule) for rule in sorted(new))))
    if not checkpoint:
        return problems
    leader = lease if lease and is_alive(lease) else None
    if leader and (leader.waiting or not leader.released) and identity.is_other_deployment(plan, checkpoint):
        return [identity.name_in_use(plan, leader)]
    moved = identity.move(plan, checkpoint)
    requests = [each for each in requests if each.action == "resync"]
    if moved:
        requests = [each for each in requests if each.addresses == identity.addresses(plan.config, plan.lane)]
    allowed = {rule for rule in plan.rules if any(each.allow_deletes and each.covers(rule) for each in requests)}
    losses = mass_deletes(plan, sink, checkpoint, new.union(moved.rules if moved else ()) - allowed)
    named = f" {shlex.quote(min(losses))}" if len(losses) == 1 and not moved else ""
    command = f"binsync resync{named}{' --allow-deletes' * bool(losses)}"
    if moved and leader and not leader.released:
        problem = identity.refused_move(plan, moved.cause, command)
        problems.append(replace(problem, fix=f"{problem.fix}, once the agent ({identity.leader(leader)}) is stopped"))
    elif moved and not any(all(map(each.covers, moved.rules)) for each in requests):
        problems.append(identity.refused_move(plan, moved.cause, command))
    for rule, cause in losses.items():
        fix = f"correct {'the source' if moved else 'the rule'}; or, if this is what you want, run `{command}`"
        problems.append(Problem(plan.config.where("rules", rule), cause, fix))
    return problems


def mass_deletes(plan: Plan, sink: Sink, checkpoint: Checkpoint, rules: set[str]) -> dict[str, str]:
    """Those of the rules that would lose most of their entries, each with the cause."""
    found, expectation = {}, Expectation(plan)
    for rule in sorted(rules.intersection(plan.bindings).difference(plan.paused)):
        if not (loss := rule_loss(expectation, sink, checkpoint, rule)).is_most():
            continue
        given = rule_yield(expectation, rule)
        if not (loss.is_renamed and 2 * given.written >= loss.held):
            failing = f", as its rows fail (see `binsync preview {rule}`)" * (given.failed > given.written)
            found[rule] = (
                f"rule `{rule}` would delete {'about ' * (not loss.is_exact)}{loss.deleted:,} of its {loss.held:,} "
                f"entries in `{plan.lane}`{failing}"
            )
    return found


def examine(checkpoint: Checkpoint, server: Server, atomic_sink: bool) -> Verdict:
    verdict = history.judge(checkpoint, server.id, server.executed(), server.read_only, atomic_sink)
    if verdict is Verdict.CONTINUES and server.id == checkpoint.server and checkpoint.file:
        return history.judge_file(checkpoint.file, nearest_file(server, checkpoint.file.number), server.read_only)
    return verdict


def unrelated_history(server: Server) -> Problem:
    return Problem(
        str(server.session.address),
        "it lacks the history that the sink was filled from: it is another server, or it was reset or restored",
        "correct source.url; or, to replace the sink's data with this server's, run `binsync resync`",
    )
