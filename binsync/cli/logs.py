"""Lanes' events on standard error: lines and progress bars on a terminal, JSON lines elsewhere."""

import datetime
import sys
import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn
from rich.text import Text

from binsync.cli.terminal import json_text, printable
from binsync.engine.runtime.supervisor import Event

PROGRESS_LINE_SECONDS = 10
REDRAW_SECONDS = 0.1
COLORS = {"warning": "yellow", "error": "red"}


class EventPrinter:
    def __init__(self) -> None:
        self.console = Console(stderr=True, highlight=False)
        label = TextColumn("{task.description}", markup=False)
        # Without a thread of its own, since the supervisor forks.
        self.progress = Progress(
            *(label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()),
            console=self.console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self.bars: dict[str, TaskID] = {}
        self.shown_at: dict[str, float] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.bars:
            self.progress.stop()

    def show(self, event: Event) -> None:
        lane, on_terminal = event.get("lane", ""), self.console.is_terminal
        if event["event"] == "copying":
            if time.monotonic() - self.shown_at.get(lane, 0) < (
                REDRAW_SECONDS if on_terminal else PROGRESS_LINE_SECONDS
            ):
                return
            self.shown_at[lane] = time.monotonic()
        if not on_terminal:
            now = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")
            # In one write, so that agents that share a log file don't mix their lines.
            print(json_text({"time": now, **event}) + "\n", end="", file=sys.stderr, flush=True)
        elif event["event"] == "copying":
            self._advance_bar(lane, event)
        else:
            self._end_bar(lane)
            self._print_line(event)

    def _advance_bar(self, lane: str, event: Event) -> None:
        if lane not in self.bars:
            self.progress.start()
            self.bars[lane] = self.progress.add_task("", completed=event["rows"])
        label = printable(f"{lane}: {event['rule']}")
        self.progress.update(
            self.bars[lane], description=label, completed=event["rows"], total=event["of"], refresh=True
        )

    def _end_bar(self, lane: str) -> None:
        if lane in self.bars:
            self.progress.remove_task(self.bars.pop(lane))
            if not self.bars:
                self.progress.stop()

    def _print_line(self, event: Event) -> None:
        details = {name: value for name, value in event.items() if name not in ("lane", "level", "event", "cause")}
        details |= {name: ", ".join(map(str, value)) for name, value in details.items() if isinstance(value, list)}
        words = f"{event['event']}: {event['cause']}" if "cause" in event else event["event"]
        line = Text.assemble(
            (time.strftime("%H:%M:%S "), "dim"),
            (printable(f"{event['lane']} ") if "lane" in event else "", "bold"),
            (printable(words), COLORS.get(event["level"], "")),
            (printable("".join(f"  {name}={value}" for name, value in details.items())), "dim"),
        )
        self.console.print(line, soft_wrap=True)
