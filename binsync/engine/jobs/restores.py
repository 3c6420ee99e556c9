"""Notices a table that was dropped and made again with the binlog off, as the restore of a dump does.

The catalog then gives the table another time of making, which no logged DDL explains. The rows are loaded after that,
also without a trace. So the table is copied once its writes have paused, and again whenever more have come, until
the binlog shows one.
"""

import re
import time
from collections import Counter
from collections.abc import Callable

from binsync.engine.jobs import job_queue
from binsync.engine.plan.plan import Plan
from binsync.model.checkpoint import Checkpoint, Reconcile
from binsync.model.schema import TableName
from binsync.source.ddl.statements import Effect
from binsync.source.server import table_times
from binsync.source.server.gtid import GtidSet
from binsync.source.server.session import Session

LOOK_SECONDS = 1  # After DDL, and at a table that is being loaded.
REST = 100  # Times as long as a look took, where there are very many tables.
SECOND_LOOK_SECONDS = 0.3  # The catalog shows DDL a moment before the server counts it as executed.
QUIET_SECONDS, SHRUNK_SECONDS = 2, 30  # Without a write, until a table counts as loaded; or one with few of its rows.
WATCHED_SECONDS = 86_400
DROP = re.compile(r"DROP TABLE")  # The server logs it in its own words.
REASON = "a table was restored without the binlog"


def note_ddl(plan: Plan, checkpoint: Checkpoint, effect: Effect, text: str, seconds: tuple[int, int]) -> None:
    """Logged DDL may give its tables a new time of making. A rename gives them any time at all, and a drop none."""
    words = effect.mentions or (re.findall(r"[\w$]+|(?<=`)[^`]+(?=`)", text.lower()) if is_optimize(text) else ())
    databases = {name.lower() for name in effect.dropped_databases}
    named = {plan.spelling(name): columns is None for name, columns in effect.tables.items()}
    for name in plan.tables if words or databases else ():
        if name.table.lower() in words or name.database.lower() in databases:
            named[name] = not is_optimize(text)
    for name in filter(plan.rules_using, named):
        first, _ = checkpoint.altered.get(str(name), (seconds[0] - 1, 0))  # A file's clock is coarser than the log's.
        span = 0 if named[name] and not effect.creates_empty else first, seconds[1] + 1
        checkpoint.altered[str(name)] = (0, 0) if databases or DROP.match(text) else span


def is_optimize(text: str) -> bool:
    return bool(re.search(r"\bOPTIMIZE\b", text[:1000], re.IGNORECASE))


class RestoreWatch:
    """The loop's thread owns it. The failover watch's thread calls `peek`, so the loop asks only when there is news.

    `logged` holds the restored tables of which the binlog has shown a row; the follower adds to it.
    """

    def __init__(
        self,
        plan: Plan,
        checkpoint: Checkpoint,
        logged: set[str],
        replan: Callable[[], None],
        would_lose_most: Callable[[set[str]], bool],
    ) -> None:
        self.checkpoint, self.logged, self.replan, self.would_lose_most = checkpoint, logged, replan, would_lose_most
        self.shrunk_at: int | None = None  # The last write, when that left most entries without a row.
        self.doubtful: dict[TableName, int] = {}  # Times of making that differ from the checkpoint's; 0 if it is gone.
        self.judge_at: GtidSet | None = None
        self.busy_looks = Counter(dict.fromkeys(checkpoint.restored, QUIET_SECONDS))  # In a row, with new writes.
        self.look_at = self.peek_at = 0.0
        self.swept: Reconcile | None = None  # The job before whose sweep the last look was taken.
        self.last_keys: dict[str, tuple[object, int]] = {}  # And when each was seen to move.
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

    def allows_reconcile(self, passed: GtidSet) -> bool:
        """Whether it may start, or sweep. A table that is half loaded would have the rest of its entries swept."""
        checkpoint, job = self.checkpoint, self.checkpoint.reconcile
        if job and (job.phase == "prepare" or job.tables):
            return True
        if job and job is not self.swept:
            self.swept, self.has_news = job, True
            self.step(passed)
        if job and not loading_rules(self.plan, checkpoint).isdisjoint(job.causes):
            job_queue.abandon_reconcile(checkpoint, checkpoint.rules)
        return not self.doubtful

    def _times(self, session: Session) -> dict[TableName, int]:
        plan = self.plan
        # Missing ones too, so that one which comes back is judged.
        wanted = (name for name in map(plan.spelling, [*plan.naming, *plan.included]) if max(str(name)) <= "\uffff")
        followed = {*filter(plan.rules_using, plan.tables), *wanted}
        found = table_times.created(session, followed, {plan.patterns[rule] for rule in plan.wild})
        return dict.fromkeys(followed, 0) | {name: found[name] for name in filter(plan.rules_using, found)}

    def _look(self, plan: Plan) -> None:
        checkpoint, times = self.checkpoint, self._times(plan.session)
        is_first = not checkpoint.created
        for name, moment in times.items():
            known = checkpoint.created.get(str(name))
            causes = filter(None, map(checkpoint.due.get, plan.rules_using(name))) if known is None else ()
            is_copied = is_first or any(cause.is_asked for cause in causes)  # By a rule that is new to it.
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
            names = {str(name): name for name in times}
            self._watch_loads(plan, {text: names.get(text) or table_named(text) for text in checkpoint.restored})

    def _forget(self, plan: Plan, gone: set[str]) -> None:
        """Tables that no rule has any more, or that went before this plan was made."""
        for text in gone:
            name = table_named(text)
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
        started = table_times.trusted_from(self.plan.session)
        unlogged = [name for name, at in self.doubtful.items() if not (self._is_logged(name, at) or 0 < at <= started)]
        checkpoint.created |= {str(name): moment for name, moment in self.doubtful.items()}
        self.doubtful = {}
        for text in map(str, unlogged):
            checkpoint.restored[text], self.busy_looks[text] = 0, QUIET_SECONDS
            self.logged.discard(text)
            self.last_keys.pop(text, None)
        return True

    def _watch_loads(self, plan: Plan, names: dict[str, TableName]) -> None:
        """A dump loads one table after another, so the copy waits for them all. A locked one would stall the lane."""
        restored, now = self.checkpoint.restored, server_time(plan)
        times = table_times.last_written(plan.session, names.values())
        written = {text: times.get(name, 1) for text, name in names.items()}  # One that is gone was so long ago.
        for text, name in names.items() if plan.session.mariadb else ():
            if name in times and name in plan.tables and plan.tables[name].key:
                key = table_times.last_key(plan.session, plan.tables[name])
                earlier, moved_at = self.last_keys.get(text, (key, 0))
                self.last_keys[text] = key, moved_at if key == earlier else now
                written[text] = max(written[text], self.last_keys[text][1])
        changed = []
        for text, last in written.items():
            is_over = text in self.logged or text in self.checkpoint.altered or now - last > WATCHED_SECONDS
            # A logged write moves the time too, and a look may see that first.
            if last > restored[text] and (not is_over or self.busy_looks[text] >= QUIET_SECONDS):
                changed.append(text)
            elif is_over:
                del restored[text]
            self.busy_looks[text] = self.busy_looks[text] + 1 if text in changed else 0
        loading = [written[text] for text in changed if text not in self.logged]
        quiet = now - max(loading, default=0)
        is_same = self.shrunk_at == max(loading, default=0)
        if not changed or self.doubtful or quiet < (SHRUNK_SECONDS if is_same else QUIET_SECONDS):
            return
        if any(table_times.is_locked(plan.session, names[text]) for text in changed if names[text] in times):
            return
        self.replan()
        rules = {rule for text in changed for rule in self.plan.rules_using(names[text])}
        if quiet < SHRUNK_SECONDS and self.would_lose_most(rules):
            self.shrunk_at = max(loading)
            return
        serial = None if all(restored[text] for text in changed) else job_queue.OLDEST_SERIAL
        job_queue.require_reconcile(self.checkpoint, sorted(rules), REASON, serial=serial)
        for text in changed:
            restored[text], self.busy_looks[text] = written[text], 0


def loading_rules(plan: Plan, checkpoint: Checkpoint) -> set[str]:
    """A copy of these would sweep the entries whose rows have yet to be loaded."""
    loading = (text for text, copied in checkpoint.restored.items() if not copied)
    return {rule for text in loading for rule in plan.rules_using(table_named(text))}


def table_named(text: str) -> TableName:
    return TableName(*text.split(".", 1))


def server_time(plan: Plan) -> int:
    return int(plan.session.value("SELECT UNIX_TIMESTAMP()"))
