import json

import pytest

from binsync.errors import Unfit
from binsync.mapping.templates import Template
from binsync.model.schema import Column, Kind
from binsync.model.values import InvalidDate
from binsync.sinks.redis.keyspace import matcher
from tests.mapping.bound import applied, bind, number, project, table, text

AWKWARD = ["'", '"', "\\", "'''", "\\x", "%s", "a #b", "' + str(1/0) + '", "given3", "row", "(.+)[a]$", "é😀"]
# A column, values with their text in a key, and texts that no value has.
FORMS = [
    (number("v"), {0: "0", -7: "-7"}, ["count", "07", "", "7:x"]),
    (Column("v", Kind.DECIMAL, size=5, scale=2), {"-0.50": "-0.50"}, ["x"]),
    (Column("v", Kind.DOUBLE), {0.1: "0.1", -1.5e-9: "-1.5e-9", 2.0: "2.0"}, ["e"]),
    (Column("v", Kind.BINARY), {b"\xab\0": "ab00", b"": ""}, ["AB", "abc"]),
    (Column("v", Kind.DATE), {"2024-03-01": "2024-03-01", InvalidDate("0000-00-00"): "0000-00-00"}, ["today"]),
    (Column("v", Kind.TIMESTAMP), {"2024-03-01T09:00:00.5Z": "2024-03-01T09:00:00.5Z"}, ["2024-03-01"]),
    (Column("v", Kind.TIME), {"-838:59:59": "-838:59:59"}, ["9"]),
    (Column("v", Kind.ENUM, labels=("a.b", "hot?")), {"a.b": "a.b", "": "", "hot🔥": "hot🔥"}, ["axb"]),
    (text("v"), {"a:*\n": "a:*\n", "": ""}, []),
]


@pytest.mark.parametrize(("column", "values", "strangers"), FORMS, ids=[each[0].kind.name for each in FORMS])
def test_a_template_owns_the_keys_that_it_gives_and_no_key_of_another_type(column, values, strangers):
    binding = bind(table(column), {"invalidate": "k.{v}"})
    owns = matcher([binding.invalidations[0].keys[0].pattern])
    for value, written in values.items():
        assert applied(project(binding), (None, {"v": value})).stale == {f"k.{written}"}
        assert owns(f"k.{written}".encode())
        assert not owns(f"kx{written}".encode())
    assert not any(owns(f"k.{stranger}".encode()) for stranger in strangers)
    assert applied(project(binding), (None, {"v": None})).stale == set()


@pytest.mark.parametrize("awkward", AWKWARD)
def test_names_and_template_text_stay_text(awkward):
    source = table(text(awkward), name=awkward)
    template = f"{{{{{awkward}}}}}:{{_table}}:{{id}}:{{`}}"
    fields = ["*", "id AS ````"]
    binding = bind(source, {"string": template}, {"index": "i", "id": template}, name=awkward, fields=fields)
    writes, key = applied(project(binding), (None, {"id": 1, awkward: awkward})).writes, f"{{{awkward}}}:{awkward}:1:1"
    assert json.loads(writes[""][key]) == {"id": 1, awkward: awkward, "`": 1}
    assert json.loads(writes["i"][key])["_binsync"]["owner"] == f"shop/{awkward}"
    assert matcher([binding.documents[0].address.pattern])(key.encode())


def test_pythons_format_syntax_is_only_part_of_a_name():
    assert Template.parse("{a.b}-{c!r}-{d:>9}-{e[0]}").names == ("a.b", "c!r", "d:>9", "e[0]")


def test_a_field_comes_before_a_column_of_the_same_name():
    binding = bind(table(number("n")), {"invalidate": "{_db}:{N}"}, fields=["n + 1 AS n"])
    assert applied(project(binding), (None, {"n": 1})).stale == {"shop:2"}


@pytest.mark.parametrize(
    ("template", "complaint"),
    [
        ("k:{id", "don't pair up"),
        ("k:{}", "names nothing"),
        ("k:{id}:{naem}", "did you mean `name`"),
        ("k:{name}", "no unique key"),
        ("k:{id}{name}", "run together"),
        ("k:{id}{raw}", "run together"),
        ("k:{id}:{attrs}", "no place in a key"),
    ],
)
def test_a_template_under_which_rows_could_collide_or_that_is_malformed_is_refused(template, complaint):
    others = Column("attrs", Kind.JSON), Column("raw", Kind.BINARY, sql_type="varbinary")
    source = table(text("name"), *others)
    with pytest.raises(Unfit, match=complaint):
        bind(source, {"string": template}, fields=["id"])
