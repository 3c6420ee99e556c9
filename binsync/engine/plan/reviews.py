"""What to read again for the rules and tables that don't fit. A grant leaves no event that would say."""

from binsync.engine.plan.plan import Plan
from binsync.model.schema import TableName


def refused_tables(plan: Plan) -> list[TableName]:
    """Those for want of whose grant a pattern skips a table."""
    own = (name for skipped in plan.skipped.values() for name in skipped)
    included = (name for name, rules in plan.included.items() if any(plan.skipped.get(rule) for rule in rules))
    return [name for name in (*own, *included) if plan.known[name].refusals]


def outdate_misfits(plan: Plan) -> bool:
    """Returns whether there is any. A skipped table counts only once it is granted, as most stay for good."""
    known, granted = plan.known, [name for name in refused_tables(plan) if not plan.catalog.problems(name)]
    known.outdate(granted)
    for rule, paused in plan.paused_tables.items():
        known.outdate(paused)
        known.outdate(
            name for name in plan.included if paused and rule in plan.included[name] and is_unread(plan, name)
        )
    if misfits := plan.misfits.keys() & plan.paused.keys():
        known.outdate(name for name in known.tables if not misfits.isdisjoint(plan.rules_using(name)))
        known.outdate(name for name in known.tables if is_unread(plan, name))  # It may be a parent.
        known.is_listing_outdated = True  # A table without any grant isn't listed.
    return bool(granted) or plan.has_pauses()


def is_unread(plan: Plan, name: TableName) -> bool:
    """It was refused, missing or unfit."""
    return plan.fold(name) not in plan.spellings
