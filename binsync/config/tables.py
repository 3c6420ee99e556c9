"""A rule's `table`: a name, DATABASE.NAME, or a pattern in which only `*` is special."""

import functools
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from binsync.config.faults import Fault, shown
from binsync.model.schema import TableName

NAME = r"`(?:[^`]|``)+`|[^`.\s](?:[^`.]*[^`.\s])?"
QUALIFIED = re.compile(rf"(?:({NAME})\.)?({NAME})")
MAX_NAME = 64  # MySQL's own limit, in characters.


@dataclass(frozen=True)
class TablePattern:
    """Each part is held as the texts between its stars."""

    database: tuple[str, ...]
    table: tuple[str, ...]
    excluded: tuple["TablePattern", ...] = ()

    @property
    def exact(self) -> TableName | None:
        return TableName(*self.database, *self.table) if len(self.database) == len(self.table) == 1 else None

    def matches(self, name: TableName, ignore_case: bool) -> bool:
        if not (self.matches_database(name.database, ignore_case) and self.matches_table(name.table, ignore_case)):
            return False
        return not any(each.matches(name, ignore_case) for each in self.excluded)

    def matches_database(self, name: str, ignore_case: bool) -> bool:
        return fits(name, self.database, ignore_case)

    def matches_table(self, name: str, ignore_case: bool) -> bool:
        return fits(name, self.table, ignore_case)

    def may_overlap(self, other: "TablePattern") -> bool:
        """False only where one has a plain name that the other doesn't match."""
        pairs = (self.database, other.database), (self.table, other.table)
        return all(len(a) > 1 or fits(a[0], b, True) for pair in pairs for a, b in (pair, pair[::-1]))

    def __str__(self) -> str:
        return f"{'*'.join(self.database)}.{'*'.join(self.table)}"


def table_pattern(text: str, default_database: str) -> TablePattern:
    match = QUALIFIED.fullmatch(text)
    if not match or not text.isprintable() or "," in text:
        raise Fault(
            f"{shown(text)} is not the name of a table",
            'write one TABLE, DATABASE.TABLE or pattern; a name with a dot goes in backticks, as in "`a.b`"',
        )
    database, table = match.groups()
    return TablePattern(pieces(database) if database else (default_database,), pieces(table))


def pieces(name: str) -> tuple[str, ...]:
    if name.startswith("`"):
        name = name[1:-1].replace("``", "`")
    if len(name.replace("*", "")) > MAX_NAME:
        raise Fault(f"{shown(name)} is longer than the {MAX_NAME} characters that MySQL allows", "correct the name")
    return tuple(name.split("*"))


def fits(name: str, texts: tuple[str, ...], ignore_case: bool) -> bool:
    return fnmatchcase(name.lower(), glob(texts).lower()) if ignore_case else fnmatchcase(name, glob(texts))


@functools.lru_cache(maxsize=4096)
def glob(texts: tuple[str, ...]) -> str:
    return "*".join(re.sub(r"[*?[]", r"[\g<0>]", text) for text in texts)
