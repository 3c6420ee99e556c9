"""`verify`: compare each lane, and on request repair it and compare again."""

import signal
import time
from collections.abc import Collection, Mapping
from dataclasses import asdict

from binsync.admin.selection import lanes_of_rule
from binsync.admin.verify.repair import repair
from binsync.admin.verify.report import LaneReport
from binsync.admin.verify.verifier import verify_lane
from binsync.cli.logs import PROGRESS_LINE_SECONDS, EventPrinter
from binsync.cli.reports import say, say_json
from binsync.cli.running import supervise
from binsync.cli.verdicts import advice, differing_rules, lane_lines, remainder, summary
from binsync.config.model import Config
from binsync.engine.runtime.task import Task
from binsync.model.lane_id import LaneId

QUIET_SECONDS = 2


class LaneProgress:
    """A bar on a terminal; elsewhere a line now and then."""

    def __init__(self, lane: LaneId, printer: EventPrinter) -> None:
        self.lane, self.printer = lane, printer
        self.quiet_until = time.monotonic() + QUIET_SECONDS

    def advance(self, step: str, done: int, total: int) -> None:
        if self.printer.console.is_terminal:  # The printer draws a bar for this event.
            self.printer.show(
                {"lane": self.lane.name, "event": "copying", "rule": step, "rows": done, "of": max(total, done)}
            )
        else:
            self._now_and_then("verifying", step=step, done=done, of=max(total, done))

    def wait(self, reason: str) -> None:
        self._now_and_then("waiting for the agent", cause=reason)

    def _now_and_then(self, event: str, **details: object) -> None:
        if time.monotonic() >= self.quiet_until:
            self.quiet_until = time.monotonic() + PROGRESS_LINE_SECONDS
            self.printer.show({"lane": self.lane.name, "level": "info", "event": event, **details})


def verify(
    config: Config, rule: str | None, lanes: list[str] | None, repairs: bool, sample: int | None, json: bool
) -> int:
    chosen = lanes_of_rule(config, rule, lanes)
    reports = compare(config, dict.fromkeys(chosen, [rule] if rule else None), sample, json)
    usable = {
        lane: each for lane, each in zip(chosen, reports, strict=True) if differing_rules(each) and not each.error
    }
    result: dict[str, object] = {"sample": sample, "lanes": list(map(asdict, reports))}
    is_clean = all(each.is_clean() for each in reports)
    verdict = " ".join([summary(reports, sample), *advice(list(usable.values()))])
    if repairs and usable:
        if not json:
            say(f"{summary(reports, sample)} Repairing.")
        differing = {lane: differing_rules(each) for lane, each in usable.items()}
        repaired = repair(config, differing, run_task, lambda rules: compare(config, rules, sample, json))
        is_clean = repaired.is_clean() and not any(map(LaneReport.is_incomplete, reports))
        result["repair"] = asdict(repaired)
        verdict = "Repaired." if is_clean else f"Not all is repaired. {remainder(repaired)}".rstrip()
    if json:
        say_json({"ok": is_clean, **result})
    else:
        say(verdict)
    return int(not is_clean)


def compare(
    config: Config, rules: Mapping[LaneId, Collection[str] | None], sample: int | None, json: bool
) -> list[LaneReport]:
    reports = []
    for lane in rules:
        with EventPrinter() as printer:
            reports.append(verify_lane(config, lane, rules[lane], sample, LaneProgress(lane, printer)))
        if not json:
            say("\n".join(lane_lines(reports[-1])))
    return reports


def run_task(task: Task) -> int:
    # The supervisor takes these signals for good, and the comparison that follows must still obey them.
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    status = supervise(task)
    for number, handler in handlers.items():
        signal.signal(number, handler)
    return status
