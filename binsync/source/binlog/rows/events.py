"""Rows events. Each is given whole: its 19-byte header first, and 4 bytes of checksum last."""

import functools
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NamedTuple

from binsync.errors import MALFORMED, CorruptLog
from binsync.model.schema import Kind
from binsync.model.values import Change
from binsync.source.binlog.rows.codegen import Program, indent
from binsync.source.binlog.rows.images import image_code
from binsync.source.binlog.rows.layout import ByteReader, Layout, Type

TYPE_AT, HEADER_END, CHECKSUM = 4, 27, 4  # The header ends after the table id and the flags.
WRITE_V1, UPDATE_V1, DELETE_V1, WRITE, UPDATE, DELETE, PARTIAL_UPDATE = 23, 24, 25, 30, 31, 32, 39
IMAGES = {  # Whether a row has a before image and an after image.
    **dict.fromkeys((WRITE_V1, WRITE), (False, True)),
    **dict.fromkeys((UPDATE_V1, UPDATE, PARTIAL_UPDATE), (True, True)),
    **dict.fromkeys((DELETE_V1, DELETE), (True, False)),
}
PARTIAL_JSON = 1  # The only option of an after image.
# Far dearer to decode than to compare. An update leaves most of them alone, and neighbouring rows share their times.
TIMES, STRUCTURED = (Kind.DATETIME, Kind.TIMESTAMP, Kind.TIME), (Kind.JSON, Kind.GEOMETRY, Kind.VECTOR)

Values = dict[str, Any]


class PartialImage(Exception):
    """An event doesn't give every column in full. `decode_partial` reads what it does give."""


class Header(NamedTuple):
    """A bit for each column that an image holds, or None for no image; and where the rows start."""

    before: int | None
    after: int | None
    start: int


def decoder(
    layout: Layout, columns: Sequence[str], old_count: int, shares: bool = False
) -> Callable[[Iterable[bytes]], list[Change]]:
    """After images are tuples of `columns`, and before images of the first `old_count` of them.

    With `shares`, a structured value that an update leaves alone is decoded once, so nothing may modify it.
    """
    program, count = Program(), len(layout.stored)
    wanted, everything = _positions(layout, columns), (1 << count) - 1
    # Nearly every event repeats the bytes between its header and its rows, so one lookup stands for parsing them.
    usual_start = HEADER_END + (0 if layout.mariadb else 2) + (1 if count < 251 else 3) + (count + 7) // 8
    write, update, delete = (WRITE_V1, UPDATE_V1, DELETE_V1) if layout.mariadb else (WRITE, UPDATE, DELETE)
    starts = {update: usual_start + (count + 7) // 8, write: usual_start, delete: usual_start}
    seen: dict[int, set[bytes]] = {type: set() for type in starts}

    def locate(event: bytes) -> tuple[int, bool, bool]:
        before, after, start = _header(layout, event)
        type = event[TYPE_AT]
        if type == PARTIAL_UPDATE or not {before, after} <= {None, everything}:
            raise PartialImage
        if starts.get(type) == start:
            seen[type].add(event[HEADER_END:start])
        return start, *IMAGES[type]

    lines = [f"kind = data[{TYPE_AT}]"]
    for type, start in starts.items():
        lines += [
            f"{'if' if type == update else 'elif'} kind == {type} "
            f"and data[{HEADER_END}:{start}] in {program.constant(seen[type])}:",
            f"    at = {start}; has_before = {IMAGES[type][0]}; has_after = {IMAGES[type][1]}",
        ]
    lines += ["else:", f"    at, has_before, has_after = {program.constant(locate)}(data)"]
    kinds = [stored.column.kind for stored in layout.stored]
    remembered = {at for at in wanted if kinds[at] in TIMES}
    remembered |= {at for at in wanted[:old_count] if shares and kinds[at] in STRUCTURED}
    before, after = (_image(program, layout, everything, each, remembered) for each in (wanted[:old_count], wanted))
    return _compile(program, layout, lines, before, after)


def decode_partial(layout: Layout, columns: Sequence[str], event: bytes) -> list[tuple[Values | None, Values | None]]:
    """Each row's images, with those of `columns` that they give in full. A diff to a JSON value is left out."""
    before, after, start = _header(layout, event)
    if not before and not after:  # A row of no columns takes no bytes, so the event can't say how many it has.
        return [(None if before is None else {}, None if after is None else {})]
    decode = _partial_decoder(layout, tuple(columns), before, after, event[TYPE_AT] == PARTIAL_UPDATE)

    def given(row: tuple[Any, ...] | None) -> Values | None:
        return None if row is None else {name: v for name, v in zip(columns, row, strict=True) if v is not ...}

    return [(given(old), given(new)) for old, new in decode([event], start)]


def columns_written(layout: Layout, event: bytes) -> frozenset[str]:
    after = _header(layout, event).after or 0
    names = {stored.column.name for position, stored in enumerate(layout.stored) if after >> position & 1}
    return frozenset(names.intersection(column.name for column in layout.table.columns))


def _corrupt(layout: Layout) -> CorruptLog:
    return CorruptLog(f"a rows event of {layout.table.name} in the binlog is malformed or doesn't fit its table map")


def _header(layout: Layout, event: bytes) -> Header:
    reader = ByteReader(event, HEADER_END)
    try:
        images = IMAGES[event[TYPE_AT]]
        if event[TYPE_AT] >= WRITE:
            reader.take(reader.integer(2) - 2)  # Extra data, such as the partition.
        count = reader.packed()
        if count != len(layout.stored):
            raise ValueError("column count")
        before, after = (reader.bits(count) if present else None for present in images)
        return Header(before, after, reader.at)
    except MALFORMED:
        raise _corrupt(layout) from None


def _positions(layout: Layout, columns: Sequence[str]) -> list[int]:
    positions = {stored.column.name: position for position, stored in enumerate(layout.stored)}
    return [positions[layout.table.column(name).name] for name in columns]


@functools.lru_cache(maxsize=128)
def _partial_decoder(
    layout: Layout, columns: tuple[str, ...], before: int | None, after: int | None, diffs: bool
) -> Callable[[Iterable[bytes], int], list[Change]]:
    program, wanted = Program(), _positions(layout, columns)
    locate = [f"at = first; has_before = {before is not None}; has_after = {after is not None}"]
    old, new = _image(program, layout, before or 0, wanted), _image(program, layout, after or 0, wanted, diffs=diffs)
    return _compile(program, layout, locate, old, new)


def _image(
    program: Program,
    layout: Layout,
    present: int,
    wanted: list[int],
    remembered: Container[int] = (),
    diffs: bool = False,
) -> tuple[list[str], str]:
    """The code that reads an image of the `present` columns, and the tuple of the `wanted`, `...` where absent."""
    positions = [position for position in range(len(layout.stored)) if present >> position & 1]
    places = {position: place for place, position in enumerate(positions)}
    variables = {places[position]: f"value{position}" for position in wanted if position in places}
    lines, unless = [], {}
    if diffs:
        documents = [position for position, stored in enumerate(layout.stored) if stored.type is Type.JSON]
        lines.append(f"diffs, at = {program.constant(_diff_bits)}(data, at, {len(documents)})")
        unless = {
            places[position]: f"diffs & {1 << bit}" for bit, position in enumerate(documents) if position in places
        }
    lines += image_code(program, [layout.stored[position] for position in positions], variables, unless, remembered)
    return lines, "(" + "".join(f"value{position}, " if position in places else "..., " for position in wanted) + ")"


def _diff_bits(event: bytes, at: int, documents: int) -> tuple[int, int]:
    """A partial update's after image starts by telling, for each JSON column of the table, whether it is a diff."""
    reader = ByteReader(event, at)
    options = reader.packed()
    if options & ~PARTIAL_JSON:
        raise ValueError("unknown options")
    return reader.bits(documents) if options else 0, reader.at


def _compile(
    program: Program,
    layout: Layout,
    locate: list[str],
    before: tuple[list[str], str],
    after: tuple[list[str], str],
) -> Callable[..., list[Change]]:
    """`locate` sets `at`, `has_before` and `has_after` for the event in `data`."""
    row = [
        "if has_before:",
        *indent([*before[0], f"before = {before[1]}"]),
        "if has_after:",
        *indent([*after[0], f"after = {after[1]}"]),
        "changes.append((before, after))",
    ]
    event = [
        *locate,
        f"end = len(data) - {CHECKSUM}",
        "before = after = None",
        "while at < end:",
        *indent(row),
        "if at != end: raise ValueError('a row overruns its event')",
    ]
    body = [
        "changes = []",
        "try:",
        "    for data in events:",
        *indent(event, 2),
        f"except {program.constant(MALFORMED)}:",
        f"    raise {program.constant(_corrupt)}({program.constant(layout)}) from None",
        "return changes",
    ]
    return program.function("events, first=0", body)
