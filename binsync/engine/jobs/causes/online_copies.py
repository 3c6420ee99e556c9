"""Follows pt-online-schema-change in the log. No I/O.

It builds `_t_new`, keeps that in step with `t` by triggers, and swaps the two. Any other table that takes the place
of `t` may hold other values, so the triggers are the evidence.
"""

import re

from binsync.engine.plan.plan import Plan
from binsync.model.checkpoint import Checkpoint, OnlineCopy
from binsync.model.schema import TableName, table_named
from binsync.source.changes import SchemaChange

# The tool silently leaves out the rows that break a new one, and a dropped one may have cascaded.
CONSTRAINTS = re.compile(r"\b(UNIQUE|CHECK|CONSTRAINT|FOREIGN|REFERENCES|PARTITION)\b", re.IGNORECASE)


def original_of(plan: Plan, name: TableName) -> TableName | None:
    """The followed table that this one is named as a copy of. More underscores make a name that is free."""
    if not (match := re.fullmatch("(_+)(.+)_new", name.table)):
        return None
    names = (plan.spelling(name._replace(table="_" * kept + match[2])) for kept in range(len(match[1])))
    return next(filter(plan.rules_using, names), None)


def note_copy(plan: Plan, checkpoint: Checkpoint, change: SchemaChange) -> None:
    copies, details = checkpoint.online_copies, change.details
    if details.fed_from and (copy := copies.get(str(plan.spelling(details.fed_from)))):
        copy.is_fed = True
    for text, copy in copies.items():
        copy.is_fed &= table_named(text).database.lower() != details.unfed_in.lower()
    for name, columns in change.tables.items():
        if not (original := original_of(plan, name)):
            continue
        if change.creates_empty:
            copies[str(original)] = OnlineCopy()
        elif columns is None or CONSTRAINTS.search(change.text):
            copies.pop(str(original), None)
        elif copy := copies.get(str(original)):
            copy.changed += sorted(columns - details.added - details.redefined)


def swapped(plan: Plan, checkpoint: Checkpoint, change: SchemaChange) -> tuple[TableName, list[str]] | None:
    """The table that its copy has replaced, and the columns that the copy dropped or renamed."""
    match change.details.renames:
        case [(old, _), (copy, new)] if old == new and original_of(plan, copy) == plan.spelling(old):
            found = checkpoint.online_copies.get(str(plan.spelling(old)))
            return (plan.spelling(old), found.changed) if found and found.is_fed else None
    return None
