"""`status`, once or with `--watch`."""

import contextlib
import datetime
import os
import time
from collections.abc import Iterator
from dataclasses import asdict

from rich.console import Console
from rich.live import Live

from binsync.admin.overview import ASKING, lane_statuses, snapshots
from binsync.admin.selection import chosen_lanes
from binsync.admin.status import LaneStatus
from binsync.admin.status_words import progress_words, repair_words, rule_sentence
from binsync.cli.board import Board
from binsync.cli.terminal import json_text, output, printable, write_line
from binsync.config.model import Config
from binsync.model.wording import counted, duration

PRINT_SECONDS = 2
ABOUT_LETTERS = " (rows that were set aside; `binsync dlq list` gives the reasons)"


def show(config: Config, asked: list[str] | None, json: bool) -> int:
    statuses = lane_statuses(config, chosen_lanes(config, asked))
    write_line(json_text({"lanes": list(map(asdict, statuses))}, indent=2) if json else plain(statuses))
    return int(any(each.state == "unreachable" for each in statuses))


def watch(config: Config, asked: list[str] | None, json: bool) -> int:
    lanes = chosen_lanes(config, asked)
    with contextlib.suppress(KeyboardInterrupt), contextlib.closing(snapshots(config, lanes)) as latest:
        console = Console(file=output(), highlight=False)
        if console.file.isatty() and not json and not console.is_dumb_terminal:
            # rich would draw what a transform prints, and would measure any terminal but this one.
            live = Live(console=console, screen=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)
            with live:
                for statuses in latest:
                    width, height = os.get_terminal_size(console.file.fileno())
                    if width and height:
                        console.size = width, height
                    live.update(Board(config.name, statuses, *console.size).text(), refresh=True)
        else:
            print_each(latest, json)
    return 0


def print_each(latest: Iterator[list[LaneStatus]], json: bool) -> None:
    print_at, is_first = time.monotonic() + PRINT_SECONDS, True
    for statuses in latest:
        if time.monotonic() >= print_at or (is_first and all(each.state != ASKING for each in statuses)):
            print_at, is_first = time.monotonic() + PRINT_SECONDS, False
            now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
            lanes = list(map(asdict, statuses))
            write_line(json_text({"time": now, "lanes": lanes}) if json else f"--- {now}\n{plain(statuses)}\n")


def plain(statuses: list[LaneStatus]) -> str:
    return printable("\n\n".join("\n  ".join(status_lines(each)) for each in statuses))


def status_lines(status: LaneStatus) -> Iterator[str]:
    yield f"{status.lane}: {status.state}"
    if status.waiting_for:
        yield status.waiting_for
    if status.warning:
        yield f"warning       {status.warning}"
    if status.position is not None:
        yield f"position      {status.position or '(no transactions yet)'}"
    if status.lag_seconds is not None:
        count = "" if status.transactions_behind is None else f", {counted(status.transactions_behind, 'transaction')}"
        yield f"lag           {duration(status.lag_seconds)}{count}"
    if status.writes_per_second is not None:
        yield f"rate          {status.writes_per_second:,.0f} writes/s"
    if backfill := status.backfill:
        yield f"backfill      {backfill.rows:,} of about {backfill.estimate:,} rows"
    if status.dead_letters is not None:
        yield f"dead letters  {status.dead_letters:,}{ABOUT_LETTERS if status.dead_letters else ''}"
    for rule in status.rules:
        facts = [
            rule.state,
            f"{rule.rows_per_second:,.0f} rows/s" if rule.rows_per_second is not None else "",
            progress_words(rule.backfill) if rule.backfill else "",
            counted(rule.dead_letters, "dead letter") if rule.dead_letters else "",
            rule_sentence(rule),
        ]
        yield f"rule          {rule.rule}: {', '.join(filter(None, facts))}"
        yield from (f"  paused      {table}: {cause}" for table, cause in rule.paused_tables.items())
        yield from (f"  skipped     {table}: {cause}" for table, cause in rule.skipped_tables.items())
    for repair in status.repairs:
        at = f"; GTID {repair.gtid}" if repair.gtid else f"; position {repair.position}" * bool(repair.position)
        yield f"repair        {repair_words(repair)}{at}"
