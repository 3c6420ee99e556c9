"""The commands that only read, and what they print."""

import datetime
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from binsync.admin import check as checking
from binsync.admin.dead_letters import dead_letters
from binsync.admin.selection import chosen_lanes, lanes_of_rule
from binsync.cli.terminal import json_text, output, printable, write_line
from binsync.compiled import is_compiled
from binsync.config.loading import PartlyWrong, in_order, load
from binsync.config.model import Config
from binsync.errors import ConfigError, Problem

UNCOMPILED = (
    "note: binsync runs uncompiled, and reads changes several times more slowly. Install a C compiler and Python's "
    "headers, and then binsync again; in a clone, run `make compile`."
)


def say(text: str) -> None:
    write_line(printable(text))


def say_json(value: object) -> None:
    write_line(json_text(value, indent=2))


def check(file: Path, json: bool) -> int:
    config = loaded(file, None, checking.rule_faults)
    status = report_findings(checking.check(config), "`binsync run` will:", json)
    if not (json or is_compiled()):
        say(UNCOMPILED)
    return status


def check_offline(file: Path, schema: Path | None, json: bool) -> int:
    from binsync.admin.offline.checking import check_offline

    unchecked: list[Problem] = []
    findings = check_offline(loaded(file, unchecked, lambda rest: check_offline(rest, schema).problems), schema)
    findings.warnings += (replace(each, cause=f"{each.cause}, so this value wasn't checked") for each in unchecked)
    left = "The servers were" if schema else "Tables and columns need --schema FILE, and the servers were"
    return report_findings(findings, f"{left} not checked.", json)


def loaded(file: Path, unchecked: list[Problem] | None, faults_of: Callable[[Config], list[Problem]]) -> Config:
    """Where parts of the file are wrong, the error has the faults of the rest too."""
    output()
    try:
        return load(file, unchecked)
    except PartlyWrong as error:
        raise ConfigError(in_order([*error.problems, *faults_of(error.rest)])) from None


def dry_run(
    config: Config, rule: str | None, lanes: list[str] | None, adopt: bool, allow_deletes: bool, json: bool
) -> int:
    findings = checking.check(
        config, checking.Resync(rule, adopt, allow_deletes), lanes_of_rule(config, rule, lanes, replicas=True)
    )
    return report_findings(findings, "`binsync resync` would:", json)


def report_findings(findings: checking.Findings, heading: str, json: bool) -> int:
    if json:
        say_json(
            {
                "ok": not findings.problems,
                "problems": findings.problems,
                "warnings": findings.warnings,
                "actions": findings.actions,
                "costs": findings.costs,
                "compiled": is_compiled(),
            }
        )
    elif findings.problems:
        say("\n".join(map(str, findings.problems)))
    else:
        say("\n  ".join([f"No problems found. {heading}", *findings.actions]))
    for warning in () if json else findings.warnings:
        say(f"warning: {warning}")
    for cost in () if json or findings.problems else findings.costs:
        say(f"cost: {cost}")
    return 2 if findings.config_is_wrong else int(bool(findings.problems))


def list_dead_letters(config: Config, lanes: list[str] | None, json: bool) -> None:
    count = 0
    for lane, letter in dead_letters(config, chosen_lanes(config, lanes)):
        at = datetime.datetime.fromtimestamp(letter.at, datetime.UTC).isoformat(timespec="seconds")
        if json:
            entry = {"lane": lane.name, **letter.model_dump(exclude={"format", "clock", "refused"}), "at": at}
            write_line(f"{',' if count else '['} {json_text(entry)}")
        else:
            line = f"{at}  {lane}  {letter.rule}  key {', '.join(letter.key) or letter.entry}: {letter.reason}"
            say(line.replace("\n", "\\n"))
        count += 1
    if json or not count:
        say(("]" if count else "[]") if json else "No dead letters.")
