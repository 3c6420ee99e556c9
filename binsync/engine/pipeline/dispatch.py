"""Takes what the source delivers: rows go to the batch, and whatever changed rows without events becomes a job."""

from collections.abc import Callable

from binsync.engine.jobs.cascade_planning import CascadePlanner
from binsync.engine.jobs.job_queue import JobQueue
from binsync.engine.jobs.restores import note_ddl
from binsync.engine.jobs.schema_changes import gap_repair, outdates, schema_repairs
from binsync.engine.monitoring.counters import Counters
from binsync.engine.pipeline import change_feeds
from binsync.engine.pipeline.table_route import Route, mapper_for
from binsync.engine.plan.active_plan import ActivePlan
from binsync.errors import Unfit
from binsync.model.batch import Batch
from binsync.model.job_requests import ParentChanged, RowInPart
from binsync.model.schema import Table, TableName
from binsync.source.changes import Block, Gap, PartialRows, Rows, SchemaChange


class Dispatcher:
    """The lane's Subscriber. It calls `replan` after DDL that outdates the plan, and `on_table` for a new route."""

    def __init__(
        self,
        active: ActivePlan,
        jobs: JobQueue,
        counters: Counters,
        replan: Callable[[], None] = lambda: None,
        on_table: Callable[[TableName], None] = lambda _: None,
    ) -> None:
        self.active, self.jobs, self.checkpoint, self.counters = active, jobs, jobs.checkpoint, counters
        self.replan, self.on_table = replan, on_table
        self.fed_rules = change_feeds.fed_rules(active.plan)

    def wants(self, name: TableName) -> bool:
        plan = self.active.plan
        self.on_table(name := plan.spelling(name))
        return bool(plan.graph.below(name)) or any(rule in plan.bindings for rule in plan.rules_using(name))

    def definition(self, name: TableName) -> Table:
        plan = self.active.plan
        if (name := plan.spelling(name)) not in plan.tables:
            raise Unfit(f"{name} no longer exists")
        return plan.tables[name]

    def select(self, table: Table) -> Route:
        plan = self.active.plan
        mapper = mapper_for(plan, table := plan.as_logged(table), self.active.stamp)
        children = [CascadePlanner(key, plan, self.jobs) for key in plan.graph.below(table.name)]
        return Route(mapper, children, self.counters.cell(plan.rules_using(table.name)))

    def apply(self, block: Block[Route], batch: Batch) -> int:
        """Returns about how many bytes the batch has gained."""
        size, marker = 0, change_feeds.GapMarker(self.active, self.fed_rules) if self.fed_rules else None
        for item in block.items:
            if isinstance(item, (Rows, PartialRows)):
                self._map(item, batch)
                size += item.size if marker or item.selection.mapper.projection.logged else 0
            elif isinstance(item, Gap):
                self.jobs.require(gap_repair(self.active.plan, item, self.jobs.active_rules()))
            elif isinstance(item, SchemaChange):
                self._schema_changed(item)
            elif marker:
                marker.begin(item, batch)
        if marker:
            marker.end(batch)
        self.checkpoint.clock += block.ticks
        return size

    def _map(self, rows: Rows[Route] | PartialRows[Route], batch: Batch) -> None:
        route, checkpoint = rows.selection, self.checkpoint
        # While a search for cascaded rows is pending, any change of their parents matters to it.
        cascades = bool(route.children and (rows.hides_cascades or checkpoint.cascades))
        if isinstance(rows, Rows):
            route.count[0] += len(rows.changes)
            requests = route.mapper.map(rows.changes, batch, bool(checkpoint.rereads), cascades)
        else:
            requests = route.mapper.map_partial(rows.images, rows.written, batch, cascades)
        for request in requests:
            if isinstance(request, ParentChanged):
                for child in route.children:
                    child.parent_changed(request.old, request.new)
            elif isinstance(request, RowInPart):
                self.jobs.add_row_in_part(request)
            else:
                self.jobs.require(request)

    def _schema_changed(self, change: SchemaChange) -> None:
        plan = self.active.plan
        note_ddl(plan, self.checkpoint, change)
        for repair in schema_repairs(plan, change):
            self.jobs.require(repair)
        if outdates(plan, change):
            self.replan()
