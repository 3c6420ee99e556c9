"""Jobs that read only the rows concerned: after partial images, after cascades, and for dead letters."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from binsync.engine.jobs import job_queue
from binsync.engine.jobs.snapshot_window import SnapshotWindow
from binsync.engine.redis import streams
from binsync.mapping.foreign_keys.references import key_at
from binsync.model.batch import Batch
from binsync.model.checkpoint import Cascade, Cause, DeadLetter, Reread
from binsync.model.schema import Table, TableName
from binsync.model.values import Key, Row
from binsync.sinks.protocol import OwnedByRule, Referrer

LIMIT = 1000


class Repairer:
    def __init__(self, window: SnapshotWindow) -> None:
        self.window, self.outbox = window, window.outbox
        self.checkpoint, self.sink = window.outbox.checkpoint, window.outbox.sink
        self.after: Key | None = None  # Within the first reread,
        self.read_as: Table | None = None  # in the key of this definition.
        self.retrying: tuple[Cause, int, Iterator[DeadLetter]] | None = None

    def step(self, footprints: OwnedByRule) -> bool:
        """False if there is nothing to do."""
        checkpoint = self.checkpoint
        if checkpoint.rereads:
            self._reread(checkpoint.rereads[0])
        elif checkpoint.cascades:
            self._cascade(checkpoint.cascades[0], footprints)
        elif checkpoint.retry:
            self._retry(checkpoint.retry)
        else:
            return False
        self.outbox.unsaved = True
        return True

    def _new_epoch(self) -> int:
        self.window.stamp.epoch = self.outbox.advance_clock(leap=False)
        return self.window.stamp.epoch

    def _reread(self, job: Reread) -> None:
        table, plan = TableName(*job.table), self.window.plan
        known = {column.name.lower() for column in plan.tables[table].columns} if table in plan.tables else set()
        has_documents = any(binding.documents for binding in plan.bindings_on(table))
        if not has_documents or not known.issuperset(map(str.lower, job.columns)):
            rules, reason = plan.rules_on(table), f"{table} changed"
            job_queue.require_reconcile(self.checkpoint, rules, reason, spares_cache=True, serial=job.serial)
            self._next_reread(None)
            return
        self._new_epoch()
        projection, batch = self.window.projection(table), Batch(serial=job.serial)
        if projection.table != self.read_as:
            self.after, self.read_as = None, projection.table
        chunk = self.window.read(projection, self.after, LIMIT, (job.columns, job.keys))
        if job.reclaims:
            projection.copy(chunk.rows, batch)
            for writes in batch.writes.values():
                for address in [address for address, body in writes.items() if body is None]:
                    del writes[address]
        else:
            projection.restate(chunk.rows, batch)
        following = chunk.next
        self.window.hold(batch, lambda: self._next_reread(following))

    def _next_reread(self, after: Key | None) -> None:
        self.after = after
        if after is None:
            del self.checkpoint.rereads[0]

    def _cascade(self, job: Cascade, footprints: OwnedByRule) -> None:
        checkpoint, plan, table = self.checkpoint, self.window.plan, TableName(*job.table)
        below = [rule for each in plan.graph.descendants(table) for rule in plan.rules_using(each)]
        links = plan.links.get(table)
        wanted = [name.lower() for name in job.columns]
        reference = (
            next((r for r in links.references if [*map(str.lower, r.columns)] == wanted), None) if links else None
        )
        if not reference or not job_queue.is_complete(checkpoint, below):
            reason = f"a cascade reached {table} while it was being copied"
            job_queue.require_reconcile(checkpoint, below, reason, lost_rows=not reference, serial=job.serial)
        # What has been copied is put right even so: the next cascade must find it by its present foreign keys.
        if not reference:
            checkpoint.cascades.remove(job)
            return
        epoch = self._new_epoch()
        job.epoch = job.epoch or epoch
        own = {rule: footprints[rule] for rule in plan.rules_using(table) if rule in footprints}
        tokens = [reference.any_token, *map(reference.token, job.parents)]
        found = self.sink.referrers(own, tokens, job.epoch)
        if not found:
            checkpoint.cascades.remove(job)
            return
        batch = Batch(serial=job.serial)
        by_table = defaultdict(list)
        for referrer in found:
            by_table[referrer.table or plan.bindings[referrer.rule][0].table.name].append(referrer)
        read = {root: self._rows(root, by_table[root]) for root in by_table.keys() & plan.tables.keys()}
        by_table.update({root: referrers for root, (referrers, _) in read.items()})
        for referrer in itertools.chain(*by_table.values()):
            batch.writes[referrer.target][referrer.address] = None
        for root, (referrers, rows) in read.items():
            projection = self.window.projection(root)
            projection.restate(rows, batch)
            if root == table:
                present = {key_at(row, projection.key_places) for row in rows}
                self._descend(job, table, [referrer for referrer in referrers if referrer.key not in present])
        self.window.hold(batch, lambda: None)

    def _descend(self, job: Cascade, table: TableName, gone: Sequence[Referrer]) -> None:
        """Saved before the documents are deleted, which are the only record of these rows.

        Each job gets an epoch of its own: a row may have gone in a cascade that the stream has yet to reach, and
        until then the stream may write more of its children.
        """
        for key in self.window.plan.graph.below(table):
            values = ([each.referenced.get(name.lower()) for name in key.parent_columns] for each in gone)
            if parents := sorted({tuple(map(str, each)) for each in values if None not in each}):
                child = {"table": key.child, "columns": key.columns, "parents": parents, "epoch": 0}
                self.checkpoint.cascades.insert(0, job.model_copy(update=child))
                self.outbox.drain()

    def _rows(self, table: TableName, referrers: Sequence[Referrer]) -> tuple[list[Referrer], list[Row]]:
        """As many of them as one chunk holds, with their rows. The next search finds the others again."""
        projection, keys = self.window.projection(table), list({referrer.key for referrer in referrers})[:LIMIT]
        while (chunk := self.window.read(projection, None, LIMIT, (projection.table.key, keys))).next:
            keys = keys[: len(chunk.rows)]
        taken = set(keys)
        return [referrer for referrer in referrers if referrer.key in taken], chunk.rows

    def _retry(self, job: Cause) -> None:
        """A row that fails again gets a new letter; the older ones are then done with."""
        if self.retrying is None or self.retrying[0] is not job:
            self.retrying = job, self._new_epoch(), self.sink.state.letters()
        _, epoch, letters = self.retrying
        if page := list(
            itertools.islice((letter for letter in letters if letter.clock < epoch), job_queue.KEYS_PER_JOB)
        ):
            # Redis names only the key that has the wrong type, and not the rows that it turned away.
            keyless = {letter.rule for letter in page if not letter.key} & {*job_queue.active_rules(self.checkpoint)}
            keyless.difference_update(self.window.plan.paused)
            job_queue.require_reconcile(self.checkpoint, keyless, job.reason, serial=job.serial)
            for table, keys in self._by_table(page).items():
                columns = self.window.plan.tables[table].key
                self.checkpoint.rereads.append(Reread(serial=job.serial, table=table, columns=columns, keys=keys))
            return
        streams.retry_refused(self.window.plan, self.window.plan.bindings, self.outbox)
        self.outbox.drain()
        paused = [name for name, rule in self.checkpoint.rules.items() if rule.paused]
        self.sink.state.forget_letters(self.checkpoint.rules.keys() - paused, before=epoch)
        self.checkpoint.retry = self.retrying = None

    def _by_table(self, letters: Iterable[DeadLetter]) -> dict[TableName, list[Key]]:
        keys = defaultdict(list)
        for letter in letters:
            for binding in self.window.expectation.bindings([letter.rule]):
                if letter.table in (None, binding.table.name) and len(letter.key) == len(binding.table.key):
                    keys[binding.table.name].append(letter.key)
        return keys
