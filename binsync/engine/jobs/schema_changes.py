"""The repairs that a gap or a schema change calls for. No I/O."""

from collections.abc import Collection, Iterable, Iterator

from binsync.engine.plan.plan import Plan
from binsync.mapping.binding import Binding
from binsync.mapping.foreign_keys.cascades import lowered
from binsync.model.checkpoint import CauseKind
from binsync.model.job_requests import Repair, Scope
from binsync.model.schema import TableName
from binsync.source.changes import UNREADABLE, Gap, SchemaChange


def gap_repair(plan: Plan, gap: Gap, all_rules: Collection[str]) -> Repair:
    return Repair(all_rules if gap.tables is None else reached(plan, gap.tables), CauseKind.GAP, gap.reason)


def schema_repairs(plan: Plan, change: SchemaChange) -> Iterator[Repair]:
    if change.adds_unique_key:  # A template's key may have been missing for a while, so that two rows shared an entry.
        bindings = (each for name in change.tables for each in plan.bindings_on(plan.spelling(name)))
        rules = [each.name for each in bindings if has_other_key(each)]
        yield Repair(rules, CauseKind.SHARED_ENTRIES, "a unique key was added", Scope.DATA)
    for logged, columns in change.tables.items():
        name = plan.spelling(logged)
        # A cascade may have run through a name or a foreign key that is gone again, and that no plan has seen.
        if change.replaces_rows(logged) or change.adds_cascade:
            yield Repair(reached(plan, [name]), CauseKind.DDL, f"DDL changed {name}")
        elif columns:
            yield Repair(plan.affected({name: columns}), CauseKind.DDL, f"DDL changed {name}")
    yield Repair(rules_in_doubt(plan, change), CauseKind.DDL, "a statement may have changed its table")
    reason = "a statement may have changed a table that it depends on"
    yield Repair(reached(plan, others_in_doubt(plan, change)), CauseKind.DDL, reason)


def outdates(plan: Plan, change: SchemaChange) -> bool:
    """Whether the rules must be bound anew."""
    names = map(plan.spelling, change.tables)
    is_named = any(plan.rules_using(name) or plan.graph.below(name) or UNREADABLE in str(name) for name in names)
    return is_named or bool(rules_in_doubt(plan, change) or others_in_doubt(plan, change))


def reached(plan: Plan, names: Iterable[TableName]) -> list[str]:
    """The rules that use these tables, or any that a cascade from them reaches."""
    tables = (each for name in names for each in plan.graph.descendants(plan.spelling(name)))
    return [rule for table in tables for rule in plan.rules_using(table)]


def has_other_key(binding: Binding) -> bool:
    return any({*binding.table.key} - {*each.address.columns} for each in binding.documents if not each.is_member)


def rules_in_doubt(plan: Plan, change: SchemaChange) -> list[str]:
    """Today's tables say nothing of those that a pattern once matched, so these go by the patterns."""
    return [
        rule
        for rule, pattern in plan.patterns.items()
        if any(pattern.matches_database(name, plan.catalog.ignores_case) for name in change.dropped_databases)
        or any(pattern.matches_table(name, True) for name in change.mentions)
    ]


def others_in_doubt(plan: Plan, change: SchemaChange) -> list[TableName]:
    databases, others = lowered(change.dropped_databases), [*(key.parent for key in plan.graph.keys), *plan.included]
    return [name for name in others if name.database.lower() in databases or name.table.lower() in change.mentions]
