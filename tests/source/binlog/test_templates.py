"""A template gives the bytes that its columns' values would, for any row that the decoder takes. No server."""

import base64
import random
from datetime import datetime, timedelta

import orjson
import pytest

from binsync.errors import CorruptLog
from binsync.model.json_templates import Prerender, json_string, object_template
from binsync.model.schema import Column, Kind, Table, TableName
from binsync.model.values import dump
from binsync.source.binlog import rows
from binsync.source.binlog.rows.layout import Layout, Stored, Type
from tests.source import fuzzing
from tests.source import made_events as made


def written(template, columns, row):
    """As `JsonTemplate` defines it."""
    pieces = [template.texts[0]]
    for at, (name, text) in enumerate(zip(template.columns, template.texts[1:], strict=True)):
        value, convert = row[columns[name][0]], template.conversions and template.conversions[at]
        if value is None:
            json = b"null"
        elif convert:
            json = dump(convert(value))
        else:
            json = value.encode() if columns[name][1] is Kind.DECIMAL else dump(value)
        pieces += dump(json.decode()) if template.quotes_all and json[:1] not in b'n"' else json, text
    return b"".join(pieces)


def decoder(column, stored, template):
    """Of inserts into a table that has only this column. It gives the template's bytes."""
    layout = Layout(Table(TableName("shop", "t"), (column,)), (Stored(column, *stored),), True)
    decode = rows.decoder(layout, [column.name], 0, False, Prerender((template,), frozenset()))
    return lambda raw: decode([made.event(made.WRITE_ROWS, bytes(8) + b"\2\0\1\1\0" + raw)])[0][1][1]


@pytest.mark.parametrize("seed", range(3))
def test_made_up_rows_are_written_as_their_values_are(seed):
    chance, updates = random.Random(seed), 0
    for _ in range(150):
        layout = fuzzing.random_layout(chance)
        columns = {each.name: (place, each.kind) for place, each in enumerate(layout.table.columns)}
        prerender, old_count = fuzzing.random_prerender(chance, layout.table.columns), len(columns)
        old_count -= chance.random() < 0.2
        of_values, of_bytes = (rows.decoder(layout, [*columns], old_count, True, each) for each in (None, prerender))
        for _ in range(10):
            events = [fuzzing.rows_event(chance, layout) for _ in range(chance.randint(1, 2))]
            try:
                expected = of_values(events)
            except (CorruptLog, rows.PartialImage):
                continue
            for change, prerendered in zip(expected, of_bytes(events), strict=True):
                updates += None not in change and old_count == len(columns)
                for row, found in zip(change, prerendered, strict=True):
                    if row is not None and len(row) == len(columns):
                        texts = [written(each, columns, row) for each in prerender.templates]
                        values = [row[at] if name in prerender.values else ... for name, (at, _) in columns.items()]
                        assert fuzzing.exact(found) == fuzzing.exact((*values, *texts, ...))
    assert updates > 100


@pytest.mark.parametrize("size", [0, 1, *range(1004, 1026), 20_000])
def test_json_in_a_string_is_escaped_alike_at_any_length(size):
    template = object_template([("j", "j")])._replace(conversions=(json_string,))
    insert = decoder(Column("j", Kind.JSON, collation="utf8mb4_bin"), (Type.BLOB, 0, 4), template)
    for odd in '"', "\\", "\n", "\0", "\x7f", "é", "\u2028", "😀":
        text = orjson.dumps({odd: [odd * 2, "x" * size]})
        assert insert(len(text).to_bytes(4, "little") + text) == orjson.dumps({"j": text.decode()})


def test_a_text_is_written_alike_at_any_length_and_wherever_its_odd_byte_is():
    insert = decoder(Column("s", Kind.TEXT, collation="utf8mb4_bin"), (Type.BLOB, 0, 4), object_template([("s", "s")]))
    for size in *range(70), 1023, 1024:
        plain = "".join(chr(97 + at % 26) for at in range(size))
        odd = (plain[:at] + each + plain[at:] for at in {0, size // 2, size} for each in '"\\\x1f\x7f\x80 ~')
        for text in map(str.encode, (plain, *odd)):
            assert insert(len(text).to_bytes(4, "little") + text) == orjson.dumps({"s": text.decode()})


def test_binary_is_written_as_base64_at_any_length():
    insert = decoder(Column("b", Kind.BINARY, collation="binary"), (Type.BLOB, 0, 4), object_template([("b", "b")]))
    for size in *range(70), 767, 768, 769, 20_000:
        raw = random.Random(size).randbytes(size)
        assert insert(size.to_bytes(4, "little") + raw) == b'{"b":"%b"}' % base64.b64encode(raw)


def test_a_timestamp_has_the_calendars_date_on_every_day():
    insert = decoder(Column("t", Kind.TIMESTAMP), (Type.TIMESTAMP2, 4), object_template([("t", "t")]))
    for seconds in *range(1, 2**32, 86400), 2**32 - 1:
        moment = datetime(1970, 1, 1) + timedelta(seconds=seconds)
        assert insert(seconds.to_bytes(4, "big")) == b'{"t":"%bZ"}' % moment.isoformat().encode()


def test_an_update_of_any_one_byte_shows_in_the_new_row():
    column = Column("s", Kind.TEXT, collation="utf8mb4_bin")
    layout = Layout(Table(TableName("shop", "t"), (column,)), (Stored(column, Type.BLOB, 0, 2),), True)
    decode = rows.decoder(layout, ["s"], 1, True, Prerender((object_template([("s", "s")]),), frozenset()))
    for size in *range(1, 40), 1024, 1025:
        for at in {0, size // 2, size - 1}:
            texts = b"x" * size, b"x" * at + b"y" + b"x" * (size - at - 1)
            images = b"".join(b"\0" + size.to_bytes(2, "little") + text for text in texts)
            (change,) = decode([made.event(31, bytes(8) + b"\2\0\1\1\1" + images)])
            assert [row[1] for row in change] == [b'{"s":"%b"}' % text for text in texts]


def test_a_value_that_was_refused_leaves_nothing_in_the_next():
    template = object_template([("n", "n")])._replace(conversions=(str,))
    insert = decoder(Column("n", Kind.DECIMAL, size=18), (Type.NEWDECIMAL, 8), template)
    with pytest.raises(CorruptLog):
        insert(b"\x80\0\0\7\xff\xff\xff\xff")
    assert insert(b"\x80\0\0\0\0\0\0\5") == b'{"n":"5"}'
