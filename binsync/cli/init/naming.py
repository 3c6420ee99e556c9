"""MySQL allows nearly any name. Indices, keys, fields and the config's own syntax don't."""

import contextlib
import itertools
import re
import unicodedata
from collections.abc import Iterable

from binsync.config.faults import Fault
from binsync.config.tables import table_pattern
from binsync.model.batch import STAMP
from binsync.model.schema import Table, TableName, quote_name
from binsync.sinks.opensearch.index_definition import METADATA_FIELDS

RESERVED_FIELDS = (*METADATA_FIELDS, STAMP, "*")
TEMPLATE_CONSTANTS = ("_table", "_db", "_shard")


class Names:
    """Hands out names that differ from all earlier ones, whatever their letter case."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = set(map(str.lower, taken))

    def claim(self, *wishes: str) -> str:
        numbered = (f"{wishes[-1]}_{number}" for number in itertools.count(2))
        name = next(each for each in itertools.chain(wishes, numbered) if each.lower() not in self.taken)
        self.taken.add(name.lower())
        return name


def slug(name: str, fallback: str) -> str:
    """The letters and digits of any script, with `_` between words."""
    kept = "".join(letter if unicodedata.category(letter)[0] in "LMN" or letter == "_" else " " for letter in name)
    return "_".join(kept.split()).strip("_") or fallback


def rule_names(tables: Iterable[TableName]) -> dict[TableName, str]:
    """Each also names the rule's index, and starts its keys. A table whose name will do as it is keeps it."""
    names = Names(["binsync"])  # binsync's own keys start so.
    wishes = {name: slug(name.table.lower(), "table") for name in tables}
    return {name: names.claim(wishes[name]) for name in sorted(wishes, key=lambda name: wishes[name] != name.table)}


def deployment_name(database: str) -> str:
    return "_".join(re.findall("[a-z0-9]+", database.lower()))[:64] or "binsync"


def table_text(name: TableName) -> str | None:
    """As a config names this table alone; None if it can't."""
    for text in name.table, quote_name(name.table):
        with contextlib.suppress(Fault):
            if table_pattern(text, name.database).exact == name:
                return text
    return None


def field_names(table: Table) -> dict[str, str]:
    """By column: its own name, unless OpenSearch or a key's template would read that as something else."""
    names = Names(column.name for column in table.columns)

    def is_fit(name: str) -> bool:
        breaks_template = name in table.key and (name in TEMPLATE_CONSTANTS or re.search(r"[{}\[\]!:,]", name))
        return name.isprintable() and "." not in name and name not in RESERVED_FIELDS and not breaks_template

    return {c.name: c.name if is_fit(c.name) else names.claim(slug(c.name, "column")) for c in table.columns}


def field_text(column: str, name: str) -> str:
    return column if name == column else f"{quote_name(column)} AS {quote_name(name)}"
