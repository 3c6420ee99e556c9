"""Notices a table that was dropped and made again with the binlog off, as the restore of a dump does.

The catalog then gives the table another time of making, which no logged DDL explains. The rows are loaded after that,
also without a trace. So the table is copied once its writes have paused, and again whenever more have come, until
the binlog shows one.
"""

import re
import time
from collections import Counter
from collections.abc import Callable

from binsync.checkpoint import Checkpoint
from binsync.engine import agenda
from binsync.engine.plan import Plan
from binsync.schema import TableName
from binsync.source import table_times
from binsync.source.gtid import GtidSet
from binsync.source.session import Session
from binsync.source.statements import Effect

LOOK_SECONDS = 1  # After DDL, and at a table that is being loaded.
REST = 100  # Times as long as a look took, where there are very many tables.
SECOND_LOOK_SECONDS = 0.3  # The catalog shows DDL a moment before the server counts it as executed.
QUIET_SECONDS = 2
WATCHED_SECONDS = 86_400
REASON = "a table was restored without the binlog"


def note_ddl(plan: Plan, checkpoint: Checkpoint, effect: Effect, text: str, seconds: tuple[int, int]) -> None:
    """Logged DDL may give its tables a new time of making; a rename gives them any time at all."""
    named = {
        plan.spelling(name): columns is None and not effect.creates_empty for name, columns in effect.tables.items()
    }
    words = effect.mentions or (re.findall(r"[\w$]+|(?<=`)[^`]+(?=`)", text.lower()) if is_optimize(text) else ())
    databases = {name.lower() for name in effect.dropped_databases}
    for name in plan.tables if words or databases else ():
        if name.table.lower() in words or name.database.lower() in databases:
            named[name] = not is_optimize(text)
    for name in filter(plan.rules_using, named):
        first, _ = checkpoint.altered.get(str(name), seconds)
        checkpoint.altered[str(name)] = 0 if named[name] else first, seconds[1] + 1


def is_optimize(text: str) -> bool:
    return bool(re.search(r"\bOPTIMIZE\b", text[:1000], re.IGNORECASE))


class RestoreWatch:
    """The loop's thread owns it. The lookout's thread calls `peek`, so that the loop asks only when there is news.

    `logged` holds the restored tables of which the binlog has shown a row; the follower adds to it.
    """

    def __init__(self, plan: Plan, checkpoint: Checkpoint, logged: set[str], replan: Callable[[], object]) -> None:
        self.checkpoint, self.logged, self.replan = checkpoint, logged, replan
        self.doubtful: dict[TableName, int] = {}  # Times of making that differ from the checkpoint's; 0 if it is gone.
        self.judge_at: GtidSet | None = None
        self.busy_looks = Counter(dict.fromkeys(checkpoint.restored, QUIET_SECONDS))  # In a row, with new writes.
        self.look_at = self.peek_at = 0.0
        self.has_news = False
        self.use(plan)

    def use(self, plan: Plan) -> None:
        self.plan, self.has_news = plan, True

    def peek(self, session: Session) -> None:
        if (started := time.monotonic()) >= self.peek_at:
            times = self._times(session)
            self.has_news |= any(self.checkpoint.created.get(str(name)) != moment for name, moment in times.items())
            self.peek_at = started + REST * (time.monotonic() - started)

    def step(self, passed: GtidSet) -> bool:
        """Whether it may have changed the checkpoint."""
        checkpoint, now = self.checkpoint, time.monotonic()
        if self.judge_at:
            return passed.covers(self.judge_at) and self._judge()
        if self.doubtful:
            self.judge_at = self.plan.server.executed() if now >= self.look_at else None
            return False
        if not (self.has_news or ((checkpoint.restored or checkpoint.altered) and now >= self.look_at)):
            return False
        before = dict(checkpoint.created), dict(checkpoint.altered), dict(checkpoint.restored)
        self.has_news = False
        self._look(self.plan)
        rest = max(LOOK_SECONDS, REST * (time.monotonic() - now))
        self.look_at = now + (SECOND_LOOK_SECONDS if self.doubtful else rest)
        return before != (checkpoint.created, checkpoint.altered, checkpoint.restored)

    def _times(self, session: Session) -> dict[TableName, int]:
        plan = self.plan
        followed = list(filter(plan.rules_using, plan.tables))
        found = table_times.created(session, followed, {plan.patterns[rule] for rule in plan.wild})
        return dict.fromkeys(followed, 0) | {name: found[name] for name in filter(plan.rules_using, found)}

    def _look(self, plan: Plan) -> None:
        checkpoint, times = self.checkpoint, self._times(plan.session)
        is_first = not checkpoint.created
        for name, moment in times.items():
            known = checkpoint.created.get(str(name))
            is_copied = known is None and (is_first or checkpoint.due.keys() >= {*plan.rules_using(name)})
            if is_copied or known == moment or self._is_logged(name, moment):
                checkpoint.created[str(name)] = moment
            else:
                self.doubtful[name] = moment
        if gone := checkpoint.created.keys() - map(str, times):
            self._forget(plan, gone)
        if checkpoint.altered and not self.doubtful:
            recent = server_time(plan) - QUIET_SECONDS  # An event may come before the catalog shows its DDL.
            checkpoint.altered = {name: span for name, span in checkpoint.altered.items() if span[1] > recent}
        if checkpoint.restored:
            self._watch_loads(plan, {str(name): name for name in times if str(name) in checkpoint.restored})

    def _forget(self, plan: Plan, gone: set[str]) -> None:
        """Tables that no rule has any more, or that went before this plan was made."""
        for text in gone:
            name = TableName(*text.split(".", 1))
            if self.checkpoint.created[text] and plan.rules_using(name) and not self._is_logged(name, 0):
                self.doubtful[name] = 0
            else:
                del self.checkpoint.created[text]

    def _is_logged(self, name: TableName, moment: int) -> bool:
        first, last = self.checkpoint.altered.get(str(name), (0, -1))
        return first <= moment <= last

    def _judge(self) -> bool:
        """The stream has passed all DDL that the look could have seen."""
        checkpoint, self.judge_at = self.checkpoint, None
        unlogged = {name: moment for name, moment in self.doubtful.items() if not self._is_logged(name, moment)}
        checkpoint.created |= {str(name): moment for name, moment in self.doubtful.items()}
        self.doubtful = {}
        if unlogged:
            self.replan()
        for name, moment in unlogged.items():
            if moment:
                checkpoint.restored[str(name)], self.busy_looks[str(name)] = 0, QUIET_SECONDS
                self.logged.discard(str(name))
            else:
                rules = self.plan.rules_using(name)
                agenda.require_reconcile(checkpoint, rules, "a table was dropped without the binlog")
        return True

    def _watch_loads(self, plan: Plan, names: dict[str, TableName]) -> None:
        restored, now = self.checkpoint.restored, server_time(plan)
        written = table_times.last_written(plan.session, names.values()) if names else {}
        for text, copied in list(restored.items()):
            if (last := written.get(names[text]) if text in names else None) is None:
                del restored[text]
                continue
            is_over = text in self.logged or now - last > WATCHED_SECONDS
            is_loaded = last > copied and now - last >= QUIET_SECONDS
            # A logged write moves the time too, and the look may see that first.
            is_unsure = self.busy_looks[text] >= QUIET_SECONDS and last > copied
            if is_unsure if is_over else is_loaded:
                serial = None if copied else agenda.OLDEST_SERIAL
                agenda.require_reconcile(self.checkpoint, plan.rules_using(names[text]), REASON, serial=serial)
                restored[text] = last
            self.busy_looks[text] = self.busy_looks[text] + 1 if last > restored[text] else 0
            if is_over:
                del restored[text]


def server_time(plan: Plan) -> int:
    return int(plan.session.value("SELECT UNIX_TIMESTAMP()"))
