"""The code that reads one row image: a bitmap of NULLs, then the value of each column that isn't NULL.

The code reads `data` from `at`, and leaves `at` behind the image. It doesn't check bounds: an overrun either raises or
leaves `at` beyond the event's end, which the caller tests once.
"""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence

from binsync.source.binlog.rows.codegen import Fixed, Program, Sized, indent
from binsync.source.binlog.rows.formats import RAW, column_format
from binsync.source.binlog.rows.layout import Stored

LENGTH_FIELDS = {2: "H", 4: "I"}


def image_code(
    program: Program,
    columns: Sequence[Stored],
    variables: Mapping[int, str],
    unless: Mapping[int, str],
    remembered: Container[int],
) -> list[str]:
    """Assign the columns at the positions in `variables`, and step over the others.

    Where a condition in `unless` holds, that column's bytes are not its value, and it is assigned `...`. The
    columns in `remembered` keep their last value for as long as their bytes repeat.
    """
    writer = _Writer(program, columns, {name for position, name in variables.items() if position in remembered})
    for position, stored in enumerate(columns):
        null = (position // 8, 1 << position % 8) if stored.column.nullable else None
        if position not in variables:
            writer.skip(stored, null)
            continue
        form = column_format(program, stored)
        if isinstance(form, Fixed):
            writer.fixed(variables[position], form, null)
        elif position in unless:
            writer.sized(
                variables[position], Sized(form.length_width, f"... if {unless[position]} else {form.expression}"), null
            )
        else:
            writer.sized(variables[position], form, null)
    return writer.finish()


NullBit = tuple[int, int] | None  # The byte of the bitmap and the mask within it; None for a NOT NULL column.


class _Writer:
    """Puts off whatever it can, so that neighbouring columns share one `unpack` and one addition to `at`."""

    def __init__(self, program: Program, columns: Sequence[Stored], remembered: Container[str]) -> None:
        self.program, self.remembered = program, remembered
        null_bytes = sorted({position // 8 for position, stored in enumerate(columns) if stored.column.nullable})
        self.lines = [f"nulls{byte} = data[{_at(byte)}]" for byte in null_bytes]
        self.ahead = (len(columns) + 7) // 8  # Bytes passed, but not yet added to `at`.
        self.skipped: defaultdict[int, dict[int, int]] = defaultdict(dict)  # Likewise: widths, by NULL byte and mask.
        self.run: list[tuple[int, str, Fixed]] = []  # NOT NULL columns not yet unpacked: offset, variable, format.

    def skip(self, stored: Stored, null: NullBit) -> None:
        if stored.length_width:
            self._settle()
            step = f"{self._length(stored.length_width)} + {self.ahead + stored.length_width}"
            self.lines.append(f"at += {self.ahead} if {_is_null(null)} else {step}" if null else f"at += {step}")
            self.ahead = 0
        elif null:
            self.skipped[null[0]][null[1]] = stored.width
        else:
            self.ahead += stored.width

    def fixed(self, variable: str, form: Fixed, null: NullBit) -> None:
        if null:
            self._settle()
            self._unless_null(
                variable, null, [*self._unpack([(self.ahead, variable, form)]), f"at += {self.ahead + form.width}"]
            )
            return
        if self.skipped or (form.order and any(other.order not in ("", form.order) for _, _, other in self.run)):
            self._settle()
        self.run.append((self.ahead, variable, form))
        self.ahead += form.width

    def sized(self, variable: str, form: Sized, null: NullBit) -> None:
        self._settle()
        lines = [
            f"start = {_at(self.ahead + form.length_width)}",
            f"at = start + {self._length(form.length_width)}",
            *self._assign(variable, form.expression, [RAW]),
        ]
        self._unless_null(variable, null, lines)

    def finish(self) -> list[str]:
        self._settle()
        return self.lines + self._advance()

    def _assign(self, variable: str, expression: str, inputs: Sequence[str]) -> list[str]:
        if variable not in self.remembered:
            return [f"{variable} = {expression}"]
        kept = self.program.variable(f"{variable}_kept")
        former = {self.program.variable(f"{variable}_input{n}"): each for n, each in enumerate(inputs)}
        return [
            f"if {' or '.join(f'{each} != {name}' for name, each in former.items())}:",
            *indent([*(f"{name} = {each}" for name, each in former.items()), f"{kept} = {expression}"]),
            f"{variable} = {kept}",
        ]

    def _advance(self) -> list[str]:
        return [f"at += {self.ahead}"] if self.ahead else []

    def _unless_null(self, variable: str, null: NullBit, lines: list[str]) -> None:
        if null:
            lines = [
                f"if {_is_null(null)}:",
                *indent([f"{variable} = None", *self._advance()]),
                "else:",
                *indent(lines),
            ]
        self.lines += lines
        self.ahead = 0

    def _settle(self) -> None:
        """After this, the next column is `ahead` bytes from `at`."""
        if self.run:
            self.lines += self._unpack(self.run)
        steps = []
        for byte, widths in self.skipped.items():
            table = tuple(sum(width for mask, width in widths.items() if not nulls & mask) for nulls in range(256))
            steps.append(f"{self.program.constant(table)}[nulls{byte}]")
        if steps:
            self.lines.append(f"at += {' + '.join([*steps, str(self.ahead)] if self.ahead else steps)}")
            self.ahead = 0
        self.run.clear()
        self.skipped.clear()

    def _unpack(self, run: Sequence[tuple[int, str, Fixed]]) -> list[str]:
        first = end = run[0][0]
        layout, targets, conversions = "", [], []
        for offset, variable, form in run:
            layout += f"{offset - end}x{''.join(form.fields)}"
            end = offset + form.width
            if form.expression == "$0":
                targets.append(variable)
            else:
                names = [f"field{len(targets) + index}" for index in range(len(form.fields))]
                targets += names
                conversions += self._assign(variable, form.value(names), names)
        if layout == "0xB":
            return [f"{targets[0]} = data[{_at(first)}]", *conversions]
        order = max(form.order for _, _, form in run) or "<"
        unpack = self.program.unpacker(f"{order}{first}x{layout}")
        return [f"{', '.join(targets)}, = {unpack}(data, at)", *conversions]

    def _length(self, width: int) -> str:
        if width in LENGTH_FIELDS:
            return f"{self.program.unpacker(f'<{self.ahead}x{LENGTH_FIELDS[width]}')}(data, at)[0]"
        return " + ".join(f"data[{_at(self.ahead + n)}]" + (f" * {256**n}" if n else "") for n in range(width))


def _at(offset: int) -> str:
    return f"at + {offset}" if offset else "at"


def _is_null(null: tuple[int, int]) -> str:
    return f"nulls{null[0]} & {null[1]}"
