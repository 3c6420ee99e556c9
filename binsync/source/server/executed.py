"""Asks MySQL for `gtid_executed` again and again, at a cost that follows what has changed in it.

A server with a long history lists many former servers, which never move. The text before and after the last change
is left in two variables of the session, and the server puts a mark in the place of each. That loses nothing: where
the text has changed there too, it comes as it is.
"""

from collections.abc import Callable, Sequence
from itertools import compress, count
from operator import ne
from typing import Any

from binsync.source.server.gtid import GtidSet

SHORT = 1000  # Characters. Up to here the marks would save nothing.
PLAIN = "SELECT @@global.gtid_executed"
MARKED = "SELECT REPLACE(REPLACE(CAST(@@global.gtid_executed AS BINARY), @binsync_head, '<'), @binsync_tail, '>')"
LEAVE = "SET @binsync_head = CAST(%s AS BINARY), @binsync_tail = CAST(%s AS BINARY)"

Ask = Callable[[str, Sequence[object] | None], tuple[tuple[Any, ...], ...]]


class Executed:
    """For one session."""

    def __init__(self, ask: Ask) -> None:
        self.ask = ask
        self.parts: list[str] = []  # Of the last text, one for each server.
        self.last = GtidSet()
        self.ends: tuple[str, str] | None = None  # What the variables hold.
        self.moving: set[int] = set()  # The parts that have changed.

    def read(self) -> GtidSet:
        text = self._fetch()
        parts, former = text.split(","), self.parts
        changed = [*compress(count(), map(ne, parts, former))]
        if len(text) <= SHORT or len(parts) != len(former):
            self.last, self.moving = GtidSet.parse(text), set()
        elif changed:
            old, new = (GtidSet.parse(",".join(each[at] for at in changed)) for each in (former, parts))
            is_alike = old.spans.keys() == new.spans.keys()
            self.last = self.last.replaced(new.spans) if is_alike else GtidSet.parse(text)
            if not self.moving.issuperset(changed):
                self.moving.update(changed)
                self._leave(",".join([*parts[: min(self.moving)], ""]), ",".join(["", *parts[max(self.moving) + 1 :]]))
        self.parts = parts
        return self.last

    def _fetch(self) -> str:
        # A proxy may have lost the variables, and then the answer is NULL.
        if self.ends and (marked := self.ask(MARKED, None)[0][0]) is not None:
            return str(marked.decode().replace("<", self.ends[0]).replace(">", self.ends[1]))
        return str(self.ask(PLAIN, None)[0][0])

    def _leave(self, head: str, tail: str) -> None:
        self.ends = None
        self.ask(LEAVE, [head, tail])
        self.ends = head, tail
