"""The means of generating decoders.

A call costs as much as decoding a column, so the code for a row is written out in full and compiled. Its source holds
only numbers and names made here: whatever came from a table, such as a label, enters as a constant.
"""

import functools
import re
import struct
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any, TypeVar

from binsync.generated import rebound

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Program:
    """The constants and variables of one generated function."""

    def __init__(self) -> None:
        self._constants: dict[str, object] = {}
        self._names: dict[int, str] = {}
        self._variables: set[str] = set()

    def constant(self, value: object) -> str:
        name = self._names.setdefault(id(value), f"constant{len(self._names)}")
        self._constants[name] = value
        return name

    def variable(self, name: str) -> str:
        """One that is None when the function starts."""
        self._variables.add(name)
        return name

    def unpacker(self, layout: str) -> str:
        return self.constant(struct.Struct(layout).unpack_from)

    def function(self, parameters: str, body: Sequence[str]) -> Callable[..., Any]:
        setup = [f"{name} = None" for name in sorted(self._variables)]
        model = _compiled("\n".join([f"def generated({parameters}):", *indent([*setup, *body])]))
        return rebound(model, self._constants)


@functools.lru_cache(maxsize=32)
def _compiled(source: str) -> FunctionType:
    """Tables of one layout, as a sharded schema has by the hundred, are compiled once."""
    defined: dict[str, FunctionType] = {}
    exec(compile(source, "<generated decoder>", "exec"), defined)
    return defined["generated"]


def indent(lines: Sequence[str], levels: int = 1) -> list[str]:
    margin = "    " * levels
    return [margin + line.replace("\n", "\n" + margin) for line in lines]


@dataclass(frozen=True)
class Fixed:
    """A value of constant width: its fields for `struct`, and an expression in which they are $0, $1 and so on."""

    order: str  # "<" or ">", or "" if it makes no difference.
    fields: Sequence[str]
    expression: str = "$0"

    @property
    def width(self) -> int:
        return struct.calcsize("<" + "".join(self.fields))

    def value(self, names: Sequence[str]) -> str:
        return re.sub(r"\$(\d+)", lambda field: names[int(field[1])], self.expression)


@dataclass(frozen=True)
class Sized:
    """A value that follows its length, and an expression that reads it from `data[start:at]`."""

    length_width: int
    expression: str


class Memo(dict[K, V]):
    """A bounded cache whose hits cost only a subscript, where `lru_cache` costs a call."""

    def __init__(self, compute: Callable[[K], V], limit: int) -> None:
        self._compute, self._limit = compute, limit

    def __missing__(self, key: K) -> V:
        if len(self) >= self._limit:
            self.clear()
        value = self[key] = self._compute(key)
        return value
