"""`preview` and `explain`: what they print."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import asdict

import orjson

from binsync.admin.explain import inspect
from binsync.admin.previews import Entry, RowReport, entry_place
from binsync.admin.row_texts import distinct_inputs, exact, indented, row_name
from binsync.admin.selection import lanes_of_rule
from binsync.cli.reports import say
from binsync.cli.terminal import json_text, write_line
from binsync.config.model import Config
from binsync.errors import BinsyncError

NOTHING = "nothing"
OF_SINKS = "actual", "difference", "fields", "note", "dead_letters", "lane_state", "error", "is_compared"
EXPLAINED = *OF_SINKS, "included", "transform_input"  # A preview has none of these.


def show(config: Config, rule: str, key: str | None, compare: bool, json: bool) -> int:
    reports = inspect(config, lanes_of_rule(config, rule), rule, key, compare)
    is_right = all(report.is_right() for report in reports)
    if not compare and all(report.row is None for report in reports):
        raise BinsyncError(f"the table of rule `{rule}` has no {'such row' if key else 'rows'}")
    if json:
        text = indented({"rule": rule, "ok": is_right, "lanes": [as_json(report, compare) for report in reports]})
        # Given the report itself, json_text would round its numbers.
        write_line(re.sub(r"[^\n -~]+", lambda found: json_text(found[0])[1:-1], text))
    else:
        rows = input_blocks(reports) if compare else ()
        say("\n\n".join([*rows, *("\n".join(lines(report, compare)) for report in reports)]))
    return int(not is_right)


def as_json(report: RowReport, compare: bool) -> dict[str, object]:
    entries = [
        asdict(each) | {"expected": exact(each.expected), "actual": exact(each.actual)} for each in report.entries
    ]
    whole = asdict(report) | {"row": exact(report.row), "entries": entries}
    whole |= {"included": exact(report.included), "transform_input": exact(report.transform_input)}
    del whole["target_noun"]
    for part in () if compare else (whole, *entries):
        for name in EXPLAINED:
            part.pop(name, None)
    return whole


def block(label: str, document: bytes | None, depth: int) -> str:
    text = NOTHING if document is None else indented(exact(document))
    return textwrap.indent(f"{label}: {text}", "  " * depth)


def input_blocks(reports: list[RowReport]) -> Iterator[str]:
    for heading, document in distinct_inputs(reports):
        yield f"{heading}: no such row" if document is None else block(heading, document, 0)


def lines(report: RowReport, compare: bool) -> Iterator[str]:
    yield f"{report.lane}: {report.lane_state if compare else row_name(report)}"
    yield from (f"  {note}" for note in [report.error, *report.notes] if note)
    for entry in report.entries:
        yield from entry_lines(entry, report.target_noun, compare and report.is_compared and not report.error)
    yield from (f"  invalidates {key}" for key in report.invalidates)
    yield from (f"  bumps {key}" for key in report.bumps)
    yield from (f"  a change adds to the stream {key}: {after}" for key, after in report.streams.items())
    yield from (f"  dead letter: {reason}" for reason in report.dead_letters)


def entry_lines(entry: Entry, noun: str, compare: bool) -> Iterator[str]:
    place = entry_place(noun, entry.index, entry.entry)
    place += f", routing {entry.routing}" if entry.routing else ""
    if entry.failure:
        yield f"  {place}: can't be built: {entry.failure}"
    elif not compare and entry.expected:
        yield block(place, entry.expected, 1)
    elif compare:
        yield f"  {place}: {entry.difference or 'right'}" + (f"; {entry.note}" if entry.note else "")
        for name in entry.fields:
            yield f"    {name}: expected {member(entry.expected, name)}, found {member(entry.actual, name)}"
        if entry.difference:
            yield block("expected", entry.expected, 2)
        yield block("actual", entry.actual, 2)


def member(document: bytes | None, name: str) -> str:
    parsed = exact(document)
    return orjson.dumps(parsed[name]).decode() if isinstance(parsed, dict) and name in parsed else NOTHING
