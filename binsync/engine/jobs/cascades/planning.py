"""Which jobs a change of a parent row needs: a search for its children's documents, or else a reconcile. No I/O."""

from collections.abc import Collection, Sequence

from binsync.engine.jobs.job_queue import JobQueue
from binsync.engine.plan.plan import Plan
from binsync.mapping.foreign_keys.cascades import lowered
from binsync.mapping.foreign_keys.links import is_searchable
from binsync.mapping.foreign_keys.replay import DEEPEST_CASCADE
from binsync.model.batch import Batch
from binsync.model.job_requests import Image, Repair
from binsync.model.jobs import CauseKind
from binsync.model.schema import ForeignKey, TableName
from binsync.model.values import key_text


class CascadePlanner:
    """For one foreign key."""

    def __init__(self, key: ForeignKey, plan: Plan, jobs: JobQueue) -> None:
        self.key, self.plan, self.jobs, self.checkpoint = key, plan, jobs, jobs.checkpoint
        self.columns = [name.lower() for name in key.parent_columns]
        self.reach = plan.graph.descendants(key.child)
        self.affected = {deleted: plan.affected(plan.graph.effects(key, deleted)) for deleted in (True, False)}
        self.searchable = is_searchable(self.reach, plan.links)
        self.refers_to_key = lowered(self.columns) <= lowered(plan.tables[key.parent].key)
        included = [
            (watch, each)
            for each in [key, *(lower for table in self.reach for lower in plan.graph.below(table))]
            for watch in plan.watches_on(each.child)
            if watch.edges and not watch.edges[-1].is_along(each)
        ]
        # A row whose join columns change also enters documents, which have no record of it.
        self.rejoined = {watch.lookup.rule for watch, each in included if watch.is_rejoined_by(each)}
        # Where a transform gave no document, there is nothing for a search to find.
        self.transformed = {watch.lookup.rule for watch, _ in included if plan.rules[watch.lookup.rule].transform}

    def parent_changed(self, old_image: Image | None, new_image: Image | None, batch: Batch) -> None:
        old, new = (None if image is None else self._referenced(image) for image in (old_image, new_image))
        if new_image is not None and self.checkpoint.cascades and self._takes_key(old_image, new_image):
            self._suspect(new or {})
        if old == new or old is None or not (rules := self.affected[new is None]):
            return
        self._reconcile(self.transformed & rules)
        overlaps = any(job.table in self.reach for job in self.checkpoint.cascades)
        if self._search(old, rules, suspected=0) and new:
            self.jobs.require(Repair(self.rejoined & rules, CauseKind.CASCADE, f"a key of {self.key.parent} changed"))
            changed = {name: value for name, value in new.items() if value is not None}
            for table, columns, key in self.plan.graph.renumbered(self.key, changed):
                # The search finds the old documents; these rows have new keys, and so new ones.
                if self.plan.bindings_on(table) and lowered(columns) & lowered(self.plan.tables[table].key):
                    self.jobs.add_reread(table, columns, key)
                    if overlaps and self.plan.graph.below(table):  # They may overwrite what that search must find.
                        self._reconcile(rules)

    def _referenced(self, image: Image) -> dict[str, str | None]:
        found = {name.lower(): None if value is None else key_text(value) for name, value in image.items()}
        return {name: found[name] for name in self.columns if name in found}

    def _takes_key(self, old: Image | None, new: Image) -> bool:
        return old is None or any(old.get(name) != new.get(name) for name in self.plan.tables[self.key.parent].key)

    def _suspect(self, parent: dict[str, str | None]) -> None:
        """A row that went by cascade is known only from its document, which a row with the same key overwrites."""
        descendants = self.plan.graph.descendants
        above = [job for job in self.checkpoint.cascades if self.key.parent in descendants(TableName(*job.table))]
        depth = 1 + min((job.suspected for job in above), default=DEEPEST_CASCADE)
        rules = self.affected[True] | self.affected[False]
        if depth > DEEPEST_CASCADE or not rules:
            return
        if self.refers_to_key:
            self._search(parent, rules, suspected=depth)
        else:  # The values by which children referred to that row are lost.
            self._reconcile(rules)

    def _reconcile(self, rules: Collection[str]) -> None:
        self.jobs.require(Repair(rules, CauseKind.CASCADE, f"a change of {self.key.parent} cascades"))

    def _search(self, parent: dict[str, str | None], rules: Collection[str], suspected: int) -> bool:
        values: Sequence[str | None] = list(parent.values())
        if None in values:
            return False
        checkpoint = self.checkpoint
        unwritten = any(job.table in self.reach and not job.reclaims for job in checkpoint.rereads)
        if self.searchable and len(values) == len(self.columns) and not unwritten and self.jobs.has_room():
            self.jobs.add_cascade(self.key.child, self.key.columns, tuple(map(str, values)), suspected)
            return True
        self._reconcile(rules)
        return False
