"""Documents written straight from the bytes of the log, or of a query, are those that the mapper makes of values."""

import random
from dataclasses import replace

import pytest

from binsync.config.model import Rule
from binsync.errors import MALFORMED
from binsync.mapping.fields import UNFIT_FOR_KEYS
from binsync.model.batch import Batch
from binsync.model.json_templates import Prerender, object_template
from binsync.model.schema import Column, Kind, Table, TableName
from binsync.sinks.kafka.binding import KafkaBinder
from binsync.source.binlog import rows
from binsync.source.binlog.origins import owners_of_changes
from binsync.source.binlog.rows.layout import Layout, Stored, Type
from binsync.source.server.session import Session
from binsync.source.snapshot.chunks import read_chunk
from tests.mapping.bound import Dialect, bind, project
from tests.source import made_events as made
from tests.source.logged import Logged
from tests.source.random_tables import random_table

OUTPUTS = (
    {"string": "string:{id}"},
    {"string": "fleeting:{id}", "ttl": 60},
    {"hash": "hash:{id}"},
    {"index": "index"},
    {"stream": "stream"},
    {"set": "set", "member": "{id}"},
    {"invalidate": "page:{id}"},
)


def mapped(logged, projection, prerender):
    """A batch for each event."""
    decode = rows.decoder(logged.layout, projection.columns, projection.old_count, True, prerender)
    for event in logged.events:
        changes = decode([event])
        assert all((new[-1] is ...) == bool(prerender) for _, new in changes if new)
        projection.apply(changes, batch := Batch())
        yield batch


def copied(logged, projection, prerender):
    with Session(logged.db.address) as session:
        chunk = read_chunk(session, logged.table, projection.columns, None, 1000, prerender=prerender)
    assert all((row[-1] is ...) == bool(prerender) for row in chunk.rows)
    projection.copy(chunk.rows, batch := Batch())
    return batch


def assert_alike(logged, *bindings):
    projection = project(*bindings)
    assert projection.prerender
    batches = list(mapped(logged, projection, projection.prerender))
    assert any(batches) and batches == list(mapped(logged, projection, None))
    assert copied(logged, projection, projection.prerender) == copied(logged, projection, None)
    return projection.prerender


@pytest.mark.parametrize("seed", range(12))
def test_random_tables_give_the_same_batches_either_way(db, seed):
    chance = random.Random(seed)
    create, script = random_table(chance, width=chance.choice([2, 8, 30, 45]), rows=25)
    db.sql(create)
    logged = Logged(db, script)
    for output in OUTPUTS[:5]:
        assert assert_alike(logged, bind(logged.table, output)).values == {"id"}
    for _ in range(5):
        some = [f'{name} AS `é"{n}`' for n, name in enumerate(chance.choices(logged.columns, k=chance.randint(1, 9)))]
        tested = chance.choice(logged.columns)
        plain = bind(logged.table, OUTPUTS[0], *chance.sample(OUTPUTS[1:], 3), fields=some)
        computing = bind(logged.table, {"string": "other:{id}"}, name="other", fields=["id + 1 AS next", tested])
        assert assert_alike(logged, plain, computing).values == {"id", tested}


@pytest.mark.parametrize("key", [("id",), ("id", "n"), ("n", "s"), ("id", "later")])
def test_a_stamp_is_the_same_either_way_whatever_the_key_and_the_names(db, key):
    db.sql("CREATE TABLE t (id INT, n BIGINT UNSIGNED, s CHAR(5), later INT, PRIMARY KEY (id, n, s))")
    logged = Logged(db, f"INSERT INTO t VALUES (-1, {2**64 - 1}, '%d\"', 1), (0, 0, '', NULL)")
    for is_pattern in False, True:
        table = replace(logged.table, name=TableName('%b"é', "100%"), key=key, unique_keys=(key, ("id",)))
        projection = project(bind(table, {"index": "index", "id": "{id}"}, name="%d", is_pattern=is_pattern))
        assert list(mapped(logged, projection, projection.prerender)) == list(mapped(logged, projection, None))


def journaled(table, decimals, is_pattern=False, **options):
    outputs = [{"sink": "bus", "events": "changes", "decimals": decimals}, {"sink": "bus", "topic": "documents"}]
    rule = Rule(table="t", to=outputs, **{"fields": "*"} | options)
    return KafkaBinder("rule", rule, table, is_pattern, Dialect()).bind("bus", None, ".")


@pytest.mark.parametrize("seed", range(6))
def test_kafkas_keys_and_rows_are_the_same_either_way(db, seed):
    """Any column may be part of the key here, so that keys meet every type too."""
    chance = random.Random(seed)
    create, script = random_table(chance, width=40, rows=15)
    db.sql(create)
    logged = Logged(db, script)
    for decimals in "precise", "string", "double":
        assert assert_alike(logged, journaled(logged.table, decimals)).values == {"id"}
        some = [f'{name} AS `é"{n}`' for n, name in enumerate(chance.choices(logged.columns, k=9))]
        filtered = journaled(logged.table, decimals, is_pattern=True, fields=some, where="id % 3 AND id < 1010")
        assert assert_alike(logged, filtered).values == {"id"}
        fit = [it.name for it in logged.table.columns if not it.nullable and it.kind not in UNFIT_FOR_KEYS]
        assert_alike(logged, journaled(replace(logged.table, key=tuple(fit)), decimals, fields=["id"]))


def test_every_character_and_the_ends_of_each_range_are_written_alike(db):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, s TEXT, j JSON, n BIGINT, u BIGINT UNSIGNED, d DATE)")
    texts = [*(f"a{chr(code)}b" for code in range(260)), "", "x" * 1024, "x" * 1025, "é" * 20_000]
    values = [f"CONVERT(x'{text.encode().hex()}' USING utf8mb4)" for text in texts]
    numbers = [(-(2**63), 2**64 - 1), (2**63 - 1, 0), (-1, 10**19), (0, 9)]
    days = ["2000-02-29", "1900-02-29", "2023-04-31", "0000-01-01", "2024-00-10", "9999-12-31", "2024-01-00"]
    listed = (
        f"({at}, {value}, JSON_OBJECT({value}, JSON_ARRAY({value}, {n}, {u})), {n}, {u}, '{days[at % 7]}')"
        for at, value in enumerate(values)
        for n, u in [numbers[at % 4]]
    )
    logged = Logged(db, f"SET sql_mode = 'ALLOW_INVALID_DATES'; INSERT INTO t VALUES {', '.join(listed)}")
    assert_alike(logged, bind(logged.table, *OUTPUTS))
    assert_alike(logged, journaled(logged.table, "precise"))
    assert [new for _, new in logged.changes()] == logged.selected()


def test_what_a_query_prints_with_spaces_or_zeros_is_written_alike(db):
    db.sql("CREATE TABLE t (id INT(5) ZEROFILL PRIMARY KEY, j JSON, at DATETIME(3), ts TIMESTAMP NULL)")
    documents = [
        '{"a b": " c, d: e ", "": [ ], "n": {"k": [1, -2, true, null, {}]}}',
        *('" "', "null", "0", "-0", "1.50", "1e2", "-999999999999999999", "9999999999999999999", '["\\\\" ", " "]'),
        *(f'[ "{" x" * size}", 1 ]' for size in range(505, 512)),
    ]
    moments = ["2024-02-29 01:02:03.400", "2023-02-29 00:00:00", "0000-00-00 00:00:00", "2024-00-01 00:00:00"]
    listed = (f"({at}, '{document}', '{moments[at % 4]}', {at % 2} * NOW())" for at, document in enumerate(documents))
    logged = Logged(db, f"SET sql_mode = 'ALLOW_INVALID_DATES'; INSERT INTO t VALUES {', '.join(listed)}")
    assert_alike(logged, bind(logged.table, *OUTPUTS))
    assert_alike(logged, journaled(logged.table, "precise"))


@pytest.mark.parametrize("is_prerendered", [False, True])
@pytest.mark.parametrize(
    ("former", "present", "text"),
    [
        ("INT", "TEXT", "new"),
        ("DECIMAL(5, 2)", "TEXT", "new"),
        ("DECIMAL(5, 2)", "DECIMAL(5, 2) ZEROFILL", "1"),
        ("DATETIME", "TEXT", '2024-01-01 "x'),
        ("TIMESTAMP NULL", "TEXT", '2024-01-01 "x'),
    ],
)
def test_a_read_refuses_a_column_whose_type_has_changed(db, former, present, text, is_prerendered):
    db.sql(f"CREATE TABLE t (id INT PRIMARY KEY, c {former})")
    logged = Logged(db, "INSERT INTO t VALUES (1, NULL), (2, NULL)")
    projection = project(bind(logged.table, OUTPUTS[0]))
    db.sql(f"ALTER TABLE t MODIFY c {present}; UPDATE t SET c = '{text}' WHERE id = 1")
    with pytest.raises(MALFORMED):
        copied(logged, projection, projection.prerender if is_prerendered else None)


def test_a_text_in_a_column_that_was_json_stays_a_text(db):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, c JSON)")
    logged = Logged(db, "INSERT INTO t VALUES (1, NULL)")
    projection = project(bind(logged.table, OUTPUTS[0]))
    db.sql("""ALTER TABLE t MODIFY c TEXT; UPDATE t SET c = '1,"admin":true'""")
    written = copied(logged, projection, projection.prerender).writes[""]
    assert written == {"string:1": rb'{"id":1,"c":"1,\"admin\":true"}'}


def test_a_value_without_a_json_form_is_left_to_the_mapper():
    """MariaDB's JSON is text, and may be nested beyond what can be written."""
    column = Column("j", Kind.JSON, collation="utf8mb4_bin")
    layout = Layout(Table(TableName("shop", "t"), (column,), (), (), ()), (Stored(column, Type.BLOB, 0, 2),), True)
    decode = rows.decoder(layout, ["j"], 0, False, Prerender((object_template([("j", "j")]),), frozenset()))

    def inserts(*texts):
        return made.event(23, bytes(8) + b"\1\1" + b"".join(b"\0" + len(it).to_bytes(2, "little") + it for it in texts))

    ((_, (value,)),) = decode([deep := inserts(b"[" * 300 + b"]" * 300)])
    assert isinstance(value, list)
    assert decode([inserts(b"[ 1 ]")]) == [(None, (..., b'{"j":[1]}', ...))]
    # Each row must keep its transaction, also when the events are read a second time.
    assert len(decode([inserts(b"1", b"2"), inserts(), deep], ends := [])) == 3
    assert owners_of_changes(ends, ["a", "b", "c"]) == ["a", "a", "c"]
