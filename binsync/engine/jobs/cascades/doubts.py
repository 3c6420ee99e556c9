"""A cascade whose rows can't be known, in a lane whose sink can't be searched for them. No I/O."""

import functools
from collections.abc import Iterator, Mapping

from binsync.engine.jobs.causes.ladder import repairs_for
from binsync.engine.jobs.job_queue import JobQueue
from binsync.engine.plan.plan import Plan
from binsync.mapping.binding import BoundTemplate, Invalidation
from binsync.mapping.foreign_keys.cascades import lowered
from binsync.mapping.foreign_keys.replay import is_spelled_alike, may_be_cut
from binsync.mapping.projection import attempt
from binsync.mapping.rendering import Renderer, key_renderer
from binsync.model.batch import Batch
from binsync.model.job_requests import Doubt, Image, Job
from binsync.model.jobs import CauseKind
from binsync.model.schema import ForeignKey, Kind
from binsync.model.values import key_text


class CascadeDoubts:
    """For one foreign key."""

    def __init__(self, key: ForeignKey, plan: Plan, jobs: JobQueue) -> None:
        self.key, self.plan, self.jobs = key, plan, jobs
        self.columns = [name.lower() for name in key.parent_columns]
        self.effects = {deleted: plan.graph.effects(key, deleted) for deleted in (True, False)}

    def parent_changed(self, old_image: Image | None, new_image: Image | None, batch: Batch) -> None:
        old, new = (None if image is None else self._referenced(image) for image in (old_image, new_image))
        if old is None or old == new or None in old.values() or not self.effects[new is None]:
            return
        if any(len(values) < len(self.columns) for values in (old, new) if values is not None):  # Logged in part.
            self.jobs.add(self._repairs(new is None, None))
            return
        for output, render in self.renderers:
            keys = (attempt(render, tuple(values.values())) for values in (old, new) if values)
            batch.marks(output.form).update(filter(None, keys))
        if new is None:
            self.jobs.add(self.after_delete)
        else:  # The changed rows are told by the values that they got.
            is_exact = self.passes_values_on and not any(map(may_be_cut, new.values()))
            self.jobs.add(self._repairs(False, new if is_exact else None))

    @functools.cached_property
    def passes_values_on(self) -> bool:
        graph = self.plan.graph
        lower = (key for table in graph.descendants(self.key.child) for key in graph.below(table))
        return all(is_spelled_alike(key, self.plan.tables) for key in (self.key, *lower))

    @functools.cached_property
    def after_delete(self) -> list[Job]:
        return list(self._repairs(True, {}))

    @functools.cached_property
    def renderers(self) -> list[tuple[Invalidation, Renderer]]:
        return [(output, key_renderer(template, None, self.positions)) for output, template in self.named]

    @functools.cached_property
    def positions(self) -> dict[str, int]:
        return {self.plan.tables[self.key.child].column(name).name: at for at, name in enumerate(self.key.columns)}

    @functools.cached_property
    def named(self) -> list[tuple[Invalidation, BoundTemplate]]:
        """The templates whose keys the parent's own values give, if cascades reach the child in no other way."""
        key, graph, tables = self.key, self.plan.graph, self.plan.tables
        reach = graph.descendants(key.child)
        if any(each.parent in reach for each in graph.above(key.child)):
            return []
        if not is_spelled_alike(key, tables):
            return []
        # A child may spell a text in another way than its parent.
        known = {name for name in self.positions if tables[key.child].column(name).kind is not Kind.TEXT}
        pairs = [
            (out, each) for it in self.plan.bindings_on(key.child) for out in it.invalidations for each in out.keys
        ]
        others = {each.pattern for _, each in pairs if not known.issuperset(each.columns)}
        return [(output, each) for output, each in pairs if each.pattern not in others]

    def _referenced(self, image: Image) -> dict[str, object]:
        found = {name.lower(): value for name, value in image.items()}
        return {name: found[name] for name in self.columns if name in found}

    def _repairs(self, deleted: bool, new: Mapping[str, object] | None) -> Iterator[Job]:
        """`new` are the parent's values now; None if some aren't known."""
        plan, key, effects = self.plan, self.key, self.effects[deleted]
        texts = {name: key_text(value) for name, value in (new or {}).items() if value is not None}
        renumbered = list(plan.graph.renumbered(key, texts))
        for table, columns in effects.items():
            above = [each for each in plan.graph.above(table) if each == key or each.parent in effects]
            # On the way down, a delete may turn into an update.
            only_deletes = deleted and all(
                each.on_delete == "CASCADE" and effects.get(each.parent) is None for each in above
            )
            nulled = () if only_deletes else lowered(name for each in above for name in each.columns)
            suspects = {(name, None) for name in nulled}
            moved = {
                pair for at, names, values in renumbered if at == table for pair in zip(names, values, strict=True)
            }
            doubt = Doubt(
                table,
                CauseKind.CASCADE,
                f"a change of {key.parent} cascades",
                columns,
                only_gone=new is not None or deleted,
                suspects=frozenset(suspects | moved),
                spared=frozenset(each.pattern for _, each in self.named if table == key.child and new is not None),
            )
            yield from repairs_for(plan, self.jobs.checkpoint, doubt)
