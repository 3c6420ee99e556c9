"""Whether giving a column another type leaves each of its values as it was, in MySQL and in a document."""

from typing import NamedTuple, Self

from binsync.model.schema import Column, Kind

VARYING = ("varchar", "varbinary", "text", "blob")  # The ends of the names of types that neither pad nor strip.


class ColumnType(NamedTuple):
    """Checkpoints hold these as lists."""

    declared: str
    kind: str
    size: int
    scale: int
    nullable: bool
    collation: str
    generated: bool

    @classmethod
    def of(cls, column: Column) -> Self:
        sizes = column.size, column.scale
        return cls(column.declared, column.kind.name, *sizes, column.nullable, column.collation, column.generated)

    @property
    def name(self) -> str:
        return self.declared.partition("(")[0].partition(" ")[0]

    def has(self, attribute: str) -> bool:
        return attribute in self.declared.rpartition(")")[2].split()


def keeps_values(old: ColumnType, new: ColumnType) -> bool:
    """Outside strict mode, MySQL silently cuts or replaces whatever doesn't fit."""
    if (old.kind, old.scale, old.collation) != (new.kind, new.scale, new.collation) or old.generated or new.generated:
        return False
    if (old.nullable and not new.nullable) or (new.has("auto_increment") and not old.has("auto_increment")):
        return False
    if old.kind in (Kind.ENUM.name, Kind.SET.name):  # The catalog prints "?" for a character of four bytes.
        labels = old.declared.removesuffix(")")
        return "?" not in labels and new.declared.startswith((f"{labels})", f"{labels},"))
    return bool(old.declared) and (old.declared == new.declared or is_wider(old, new))


def is_wider(old: ColumnType, new: ColumnType) -> bool:
    if old.has("zerofill") or new.has("zerofill") or (new.has("unsigned") and not old.has("unsigned")):
        return False
    match Kind[old.kind]:
        case Kind.INTEGER:
            return new.size >= old.size + (old.has("unsigned") != new.has("unsigned"))
        case Kind.DECIMAL | Kind.BIT:
            return new.size >= old.size
        case Kind.TEXT | Kind.BINARY:
            if old.name.endswith("text") and new.name == "varchar":  # One counts bytes, and the other characters.
                return False
            is_known = old.name.endswith((*VARYING, "char", "binary"))
            return is_known and new.size >= old.size and (new.name.endswith(VARYING) or old.name == new.name == "char")
    return False
