"""For each table map: the decoder, and what its rows do to the batch and to the list of jobs."""

from collections.abc import Iterable, Sequence

from binsync.engine.jobs import job_queue
from binsync.engine.plan.plan import Plan
from binsync.errors import Unfit
from binsync.mapping.expressions.virtual_columns import ZonedColumns
from binsync.mapping.foreign_keys.cascades import lowered
from binsync.mapping.foreign_keys.links import is_searchable
from binsync.mapping.joins.watches import Watch, Watcher
from binsync.mapping.projection import Image, Projection
from binsync.mapping.rendering import Stamp, columns_renderer
from binsync.model.batch import Batch
from binsync.model.checkpoint import Checkpoint
from binsync.model.schema import Column, ForeignKey, TableName
from binsync.model.values import Change, Row, key_text
from binsync.source.binlog import rows
from binsync.source.binlog.events import logs_cascades

DEEPEST_CASCADE = 15  # InnoDB refuses more.


class Route:
    """Raises Unfit if the rules don't fit the table as this map describes it."""

    def __init__(self, table_map: bytes, name: TableName, plan: Plan, stamp: Stamp, checkpoint: Checkpoint) -> None:
        self.name, self.plan, self.checkpoint = name, plan, checkpoint
        if name not in plan.tables:
            raise Unfit(f"{name} no longer exists")
        self.layout = rows.parse_layout(table_map, plan.catalog.collations, plan.session.mariadb, plan.tables[name])
        table = plan.as_logged(self.layout.table)
        bindings = [plan.bind(binding.name, table) for binding in plan.bindings_on(name)]
        self.children = [Child(key, plan, checkpoint) for key in plan.graph.below(name)]
        referenced = [table.column(column).name for child in self.children for column in child.key.parent_columns]
        # With the key, because a row may take that of one which a cascade deleted.
        referenced += table.key if plan.links_of(name).referenced else ()
        links = plan.links_of(name)
        if not {column.name for column in table.columns}.issuperset(links.columns()):
            raise Unfit(f"{name} had other columns")
        watches = {watch: stamped_columns(watch, plan) for watch in plan.watches_on(name)}
        watched = [column for watch, stamped in watches.items() for column in (*watch.columns(), *stamped)]
        if any(form(table.column(column)) != form(plan.tables[name].column(column)) for column in watched):
            raise Unfit(f"{name} had other columns")
        self.projection = Projection(table, bindings, stamp, links, [*referenced, *watched], plan.conflicts.writers)
        self.watchers = [Watcher(watch, self.projection.positions, stamped) for watch, stamped in watches.items()]
        self.referenced, self.referenced_in = referenced, columns_renderer(referenced, self.projection.positions)
        self.filters = any(binding.where and binding.documents for binding in bindings)
        self.is_plain = not (self.filters or self.children or self.watchers)
        self.zoned = zoned = ZonedColumns(table, self.projection.columns, self.projection.old_count, plan.dialect)
        self.decode = zoned.correcting(rows.decoder(self.layout, zoned.columns, zoned.old_count, shares=True))

    def apply(self, events: list[bytes], batch: Batch) -> None:
        try:
            changes = self.decode(events)
        except rows.PartialImage:
            if len(events) == 1:
                self._apply_partial(events[0], batch)
                return
            for event in events:
                self.apply([event], batch)
            return
        if self.is_plain:
            self.projection.apply(changes, batch)
            return
        if self.filters and self.checkpoint.rereads:
            self.projection.clear_left(changes, batch)
        self.projection.apply(changes, batch)
        for watcher in self.watchers:
            watcher.note(changes, batch)
        if self.children and self._may_cascade_unlogged(events):
            self._watch(changes)

    def _may_cascade_unlogged(self, events: list[bytes]) -> bool:
        """While a search for cascaded rows is pending, any change of their parents matters to it."""
        mariadb = self.plan.session.mariadb
        return bool(self.checkpoint.cascades) or not all(logs_cascades(event, mariadb) for event in events)

    def _watch(self, changes: Iterable[Change]) -> None:
        values = self.referenced_in
        for before, after in changes:
            if before is None or after is None or values(before) != values(after):
                old, new = map(self._referenced_image, (before, after))
                for child in self.children:
                    child.parent_changed(old, new)

    def _referenced_image(self, row: Row | None) -> Image | None:
        return None if row is None else dict(zip(self.referenced, self.referenced_in(row), strict=True))

    def _apply_partial(self, event: bytes, batch: Batch) -> None:
        checkpoint, projection = self.checkpoint, self.projection
        written = rows.columns_written(self.layout, event)
        for old, new in rows.decode_partial(self.layout, self.zoned.columns, event):
            if old and new is not None:  # A column that was written, and isn't given, was logged as a diff.
                new = {name: value for name, value in old.items() if name not in written} | new
            old, new = self.zoned.image(old), self.zoned.image(new)
            key, blind = projection.apply_partial(old, new, batch)
            if key and job_queue.has_room(checkpoint):
                job_queue.add_reread(checkpoint, self.name, projection.table.key, key)
            elif key:
                blind |= {mirror.rule for mirror in projection.mirrors}
            included = (watcher for watcher in self.watchers if watcher.watch.edges)
            blind |= {each.lookup.rule for each in included if not each.note_partial(old, new, written, batch)}
            job_queue.require_reconcile(checkpoint, blind, f"the binlog gives a row of {self.name} only in part")
            for child in self.children if self._may_cascade_unlogged([event]) else ():
                child.parent_changed(old, new)


def stamped_columns(watch: Watch, plan: Plan) -> list[str]:
    if not watch.edges:
        return plan.links_of(watch.table.name).columns()
    return [column for reference in plan.references(watch.table, watch.edges[-1]) for column in reference.columns]


def form(column: Column) -> object:
    """What expressions compiled for one column need of another."""
    return column.name, column.kind, column.scale


class Child:
    """A foreign key whose action follows from a change of the route's table."""

    def __init__(self, key: ForeignKey, plan: Plan, checkpoint: Checkpoint) -> None:
        self.key, self.plan, self.checkpoint = key, plan, checkpoint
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

    def parent_changed(self, old_image: Image | None, new_image: Image | None) -> None:
        old, new = (None if image is None else self._referenced(image) for image in (old_image, new_image))
        if new_image is not None and self.checkpoint.cascades and self._takes_key(old_image, new_image):
            self._suspect(new or {})
        if old == new or old is None or not (rules := self.affected[new is None]):
            return
        self._reconcile(self.transformed & rules)
        overlaps = any(job.table in self.reach for job in self.checkpoint.cascades)
        if self._search(old, rules, suspected=0) and new:
            job_queue.require_reconcile(self.checkpoint, self.rejoined & rules, f"a key of {self.key.parent} changed")
            changed = {name: value for name, value in new.items() if value is not None}
            for table, columns, key in self.plan.graph.renumbered(self.key, changed):
                # The search finds the old documents; these rows have new keys, and so new ones.
                if self.plan.bindings_on(table) and lowered(columns) & lowered(self.plan.tables[table].key):
                    job_queue.add_reread(self.checkpoint, table, columns, key)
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

    def _reconcile(self, rules: Iterable[str]) -> None:
        job_queue.require_reconcile(self.checkpoint, rules, f"a change of {self.key.parent} cascades")

    def _search(self, parent: dict[str, str | None], rules: Iterable[str], suspected: int) -> bool:
        values: Sequence[str | None] = list(parent.values())
        if None in values:
            return False
        checkpoint = self.checkpoint
        unwritten = any(job.table in self.reach and not job.reclaims for job in checkpoint.rereads)
        if self.searchable and len(values) == len(self.columns) and not unwritten and job_queue.has_room(checkpoint):
            job_queue.add_cascade(checkpoint, self.key.child, self.key.columns, tuple(map(str, values)), suspected)
            return True
        self._reconcile(rules)
        return False
