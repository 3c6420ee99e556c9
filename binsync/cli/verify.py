"""`verify`: compare each lane, and on request repair it and compare again."""

import signal
import time
from collections.abc import Collection, Mapping

from binsync.admin.selection import lanes_of_rule
from binsync.admin.verify.repair import differing, repair
from binsync.admin.verify.report import LaneReport
from binsync.admin.verify.verifier import verify_lane
from binsync.cli.logs import PROGRESS_LINE_SECONDS, EventPrinter
from binsync.cli.reports import say, say_json
from binsync.cli.running import supervise
from binsync.cli.verdicts import advice, lane_lines, remainder, summary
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
    found, usable = list(reports.values()), differing(reports)
    result: dict[str, object] = {"sample": sample, "lanes": [each.shown() for each in found]}
    is_clean = all(each.is_clean() for each in found)
    verdict = " ".join([summary(found, sample), *advice([reports[lane] for lane in usable])])
    if repairs and usable:
        if not json:
            say(f"{summary(found, sample)} {'Comparing all rows, and repairing' if sample else 'Repairing'}.")
        # Reading the rest costs no more than a comparison by the lane would, and tells which cached keys are stale.
        whole = compare(config, usable, None, json) if sample else reports
        repaired = repair(config, whole, run_task, lambda rules: compare(config, rules, None, json))
        is_clean = repaired.is_clean() and not any(map(LaneReport.is_incomplete, [*found, *whole.values()]))
        result["repair"] = vars(repaired) | {"lanes": [each.shown() for each in repaired.lanes]}
        verdict = "Repaired." if is_clean else f"Not all is repaired. {remainder(repaired)}".rstrip()
    if json:
        say_json({"ok": is_clean, **result})
    else:
        say(verdict)
    return int(not is_clean)


def compare(
    config: Config, rules: Mapping[LaneId, Collection[str] | None], sample: int | None, json: bool
) -> dict[LaneId, LaneReport]:
    reports = {}
    for lane in rules:
        with EventPrinter() as printer:
            reports[lane] = verify_lane(config, lane, rules[lane], sample, LaneProgress(lane, printer))
        if not json:
            say("\n".join(lane_lines(reports[lane])))
    return reports


def run_task(task: Task) -> int:
    # The supervisor takes these signals for good, and the comparison that follows must still obey them.
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    status = supervise(task)
    for number, handler in handlers.items():
        signal.signal(number, handler)
    return status
