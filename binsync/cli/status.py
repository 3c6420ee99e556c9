"""`status`, once or with `--watch`. The lanes are asked side by side, so a silent server delays only its own."""

import contextlib
import datetime
import functools
import sys
import time
from collections.abc import Generator, Iterator
from dataclasses import asdict
from multiprocessing.pool import AsyncResult, ThreadPool

from rich.console import Console
from rich.live import Live

from binsync.admin.status import LaneStatus, Observer, lane_status
from binsync.cli.board import ASKING, Board, progress_words
from binsync.cli.selection import chosen_lanes
from binsync.cli.terminal import json_text, printable
from binsync.config.model import Config
from binsync.engine.monitoring.lag import duration

THREADS = 256
LOOKS_PER_SECOND = 20  # Over all lanes. Each is asked once a second, unless there are more than this.
REDRAW_SECONDS = 0.5
PRINT_SECONDS = 2


def show(config: Config, asked: list[str] | None, json: bool) -> int:
    lanes = chosen_lanes(config, asked)
    with ThreadPool(min(len(lanes), THREADS)) as pool:
        statuses = pool.map(functools.partial(lane_status, config), lanes, chunksize=1)
    print(json_text({"lanes": list(map(asdict, statuses))}, indent=2) if json else plain(statuses))
    return int(any(each.state == "unreachable" for each in statuses))


def watch(config: Config, asked: list[str] | None, json: bool) -> int:
    lanes = chosen_lanes(config, asked)
    with contextlib.suppress(KeyboardInterrupt), contextlib.closing(snapshots(config, lanes)) as latest:
        if sys.stdout.isatty() and not json and not (console := Console(highlight=False)).is_dumb_terminal:
            with Live(console=console, screen=True, auto_refresh=False) as live:
                for statuses in latest:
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
            print(json_text({"time": now, "lanes": lanes}) if json else f"--- {now}\n{plain(statuses)}\n", flush=True)


def snapshots(config: Config, lanes: list[str]) -> Generator[list[LaneStatus], None, None]:
    """Each lane's latest answer, without end. One that takes long keeps its last."""
    observers = {lane: Observer(config, lane) for lane in lanes}
    latest = {lane: LaneStatus(lane, ASKING, "the servers' first answer") for lane in lanes}
    rest = max(1, len(lanes) / LOOKS_PER_SECOND)
    due = dict.fromkeys(lanes, 0.0)
    asked: dict[str, AsyncResult[LaneStatus]] = {}
    with ThreadPool(min(len(lanes), THREADS)) as pool:
        while True:
            now = time.monotonic()
            for lane in lanes:
                if lane in asked and asked[lane].ready():
                    latest[lane] = asked.pop(lane).get()
                if lane not in asked and now >= due[lane]:
                    asked[lane], due[lane] = pool.apply_async(observers[lane].look), now + rest
            yield list(latest.values())
            time.sleep(REDRAW_SECONDS)


def plain(statuses: list[LaneStatus]) -> str:
    return printable("\n\n".join("\n  ".join(status_lines(each)) for each in statuses))


def status_lines(status: LaneStatus) -> Iterator[str]:
    yield f"{status.lane}: {status.state}"
    if status.waiting_for:
        yield f"waits for     {status.waiting_for}"
    if status.warning:
        yield f"warning       {status.warning}"
    if status.position is not None:
        yield f"position      {status.position or '(no transactions yet)'}"
    if status.lag_seconds is not None:
        yield f"lag           {duration(status.lag_seconds)}, {status.transactions_behind:,} transactions"
    if status.writes_per_second is not None:
        yield f"rate          {status.writes_per_second:,.0f} writes/s"
    if backfill := status.backfill:
        yield f"backfill      {backfill.rows:,} of about {backfill.estimate:,} rows ({backfill.phase})"
    if status.dead_letters is not None:
        yield f"dead letters  {status.dead_letters:,}"
    for rule in status.rules:
        facts = [
            rule.state,
            f"{rule.rows_per_second:,.0f} rows/s" if rule.rows_per_second is not None else "",
            progress_words(rule.backfill) if rule.backfill else "",
            f"{rule.dead_letters:,} dead letters" if rule.dead_letters else "",
            f"waits for: {rule.waiting_for}" if rule.waiting_for else "",
        ]
        yield f"rule          {rule.rule}: {', '.join(filter(None, facts))}"
