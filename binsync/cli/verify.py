"""`verify`: compare each lane, and on request repair it and compare again."""

import secrets
import signal
import time
from collections.abc import Collection, Mapping
from dataclasses import asdict

from binsync.admin.status import lane_status
from binsync.admin.verify.report import LaneReport
from binsync.admin.verify.verifier import set_aside, verify_lane
from binsync.cli.logs import PROGRESS_LINE_SECONDS, EventPrinter
from binsync.cli.reports import say, say_json
from binsync.cli.running import supervise
from binsync.cli.selection import lanes_of_rule
from binsync.cli.verdicts import advice, differing_rules, lane_lines, remainder, summary
from binsync.config.model import Config
from binsync.engine.runtime.supervisor import Task
from binsync.model.checkpoint import Request

QUIET_SECONDS = 2


class LaneProgress:
    """A bar on a terminal; elsewhere a line now and then."""

    def __init__(self, lane: str, printer: EventPrinter) -> None:
        self.lane, self.printer = lane, printer
        self.quiet_until = time.monotonic() + QUIET_SECONDS

    def advance(self, step: str, done: int, total: int) -> None:
        if self.printer.console.is_terminal:  # The printer draws a bar for this event.
            self.printer.show(
                {"lane": self.lane, "event": "copying", "rule": step, "rows": done, "of": max(total, done)}
            )
        else:
            self._now_and_then("verifying", step=step, done=done, of=max(total, done))

    def wait(self, reason: str) -> None:
        self._now_and_then("waiting for the agent", cause=reason)

    def _now_and_then(self, event: str, **details: object) -> None:
        if time.monotonic() >= self.quiet_until:
            self.quiet_until = time.monotonic() + PROGRESS_LINE_SECONDS
            self.printer.show({"lane": self.lane, "level": "info", "event": event, **details})


def verify(
    config: Config, rule: str | None, lanes: list[str] | None, repair: bool, sample: int | None, json: bool
) -> int:
    chosen = lanes_of_rule(config, rule, lanes)
    reports = compare(config, dict.fromkeys(chosen, [rule] if rule else None), sample, json)
    differing = {each.lane: rules for each in reports if (rules := differing_rules(each)) and not each.error}
    result: dict[str, object] = {"sample": sample, "lanes": list(map(asdict, reports))}
    is_clean = all(each.is_clean() for each in reports)
    verdict = " ".join([summary(reports, sample), *advice([each for each in reports if each.lane in differing])])
    if repair and differing:
        if not json:
            say(f"{summary(reports, sample)} Repairing.")
        failed = [lane for lane, rules in differing.items() if not resync(config, lane, rules)]
        after = compare(config, {lane: differing[lane] for lane in differing if lane not in failed}, sample, json)
        letters = sum(set_aside(config, each.lane, differing[each.lane]) for each in after)
        unchecked = any(each.error or any(rule.paused for rule in each.rules) for each in reports)
        is_clean = not (failed or letters or unchecked) and all(each.is_clean() for each in after)
        result["repair"] = {"failed": failed, "dead_letters": letters, "lanes": list(map(asdict, after))}
        verdict = "Repaired." if is_clean else f"Not all is repaired. {remainder(after, failed, letters)}".rstrip()
    if json:
        say_json({"ok": is_clean, **result})
    else:
        say(verdict)
    return int(not is_clean)


def compare(
    config: Config, rules: Mapping[str, Collection[str] | None], sample: int | None, json: bool
) -> list[LaneReport]:
    reports = []
    for lane in rules:
        with EventPrinter() as printer:
            reports.append(verify_lane(config, lane, rules[lane], sample, LaneProgress(lane, printer)))
        if not json:
            say("\n".join(lane_lines(reports[-1])))
    return reports


def resync(config: Config, lane: str, rules: list[str]) -> bool:
    """Whether it got to the end."""
    # The supervisor takes these signals for good, and the comparison that follows must still obey them.
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    request = Request(id=secrets.token_hex(8), action="resync", rules=rules)
    status = supervise(Task(config, [lane], once=True, request=request))
    for number, handler in handlers.items():
        signal.signal(number, handler)
    if not status:
        return True
    lane_now = lane_status(config, lane)  # A lane also ends with status 1 if another of its rules is paused.
    return bool(lane_now.paused) and not lane_now.backfill and lane_now.paused.keys().isdisjoint(rules)
