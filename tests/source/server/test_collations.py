import json
import os
import random

import pytest

from binsync.errors import Unfit
from binsync.mapping.expressions import compile_field
from binsync.mapping.expressions.charsets import LATIN1
from binsync.model.schema import Column, Kind, Table, TableName
from binsync.source.server.collations import ServerDialect
from binsync.source.server.session import Session

COMMON = [
    "utf8mb4_0900_ai_ci", "utf8mb4_0900_as_cs", "utf8mb4_0900_as_ci", "utf8mb4_0900_bin", "utf8mb4_general_ci",
    "utf8mb4_unicode_ci", "utf8mb4_unicode_520_ci", "utf8mb4_bin", "utf8mb4_turkish_ci", "utf8mb3_general_ci",
    "utf8mb3_unicode_ci", "utf8mb3_bin", "latin1_swedish_ci", "latin1_general_cs", "latin1_bin", "ascii_general_ci",
    "ascii_bin", "utf8mb4_general_nopad_ci", "utf8mb4_nopad_bin", "utf8mb4_uca1400_ai_ci", "utf8mb4_uca1400_as_cs",
    "utf8mb4_uca1400_nopad_as_ci",
]  # fmt: skip
# Each group holds spellings that some collation calls equal.
ALIKE = [
    ["a", "A", "á", "a\u0301", "ä", "ae", "æ", "å", "aa"], ["ss", "ß", "s", "S", "ſ"], ["i", "I", "İ", "ı"],
    ["", " ", "\u00a0", "\t", "\0", "\u200b", "\u3000"], ["й", "и\u0306", "и", "Й"], ["l·", "ŀ", "l", "ll", "ch"],
    ["한", "\u1112\u1161\u11ab"], ["เก", "กเ"], ["😀", "😁", "\ufffd", "\U00050000", "\U0010ffff"], ["σ", "ς", "Σ"],
    ["漢", "\uf9dc", "隆", "\U00020000", "\U00030000"], ["ü", "ue", "y", "u"], ["€", "\x81", "ÿ"], ["か", "カ", "が"],
]  # fmt: skip


@pytest.fixture
def session(db):
    with Session(db.address) as session:
        yield session


def holds(name, text):
    match name.partition("_")[0]:
        case "ascii":
            return text.isascii()
        case "latin1":
            return set(text) <= set(LATIN1)
        case "utf8mb3":
            return max(text, default="") <= "\uffff"
    return True


def similar_pairs(name, seed):
    chance = random.Random(seed)
    while True:
        groups = chance.choices(ALIKE, k=chance.randint(1, 3))
        anywhere = chr(
            chance.choice(
                [chance.randrange(0x230), chance.randrange(0x300, 0x2C00), chance.randrange(0xE000, 0x110000)]
            )
        )
        a, b = ("".join(map(chance.choice, groups)) + anywhere * (chance.random() < 0.2) for _ in "ab")
        if holds(name, a + b):
            yield a, b


def differences(session, name, seed):
    pairs = [pair for pair, _ in zip(similar_pairs(name, seed), range(600), strict=False)]
    expressions = ["a = b", "a < b", "a LIKE b", "a LIKE CONCAT('%', LEFT(b, 1), '_')", "LOWER(a)", "UPPER(a)"]
    typed = ", ".join(
        f"CONVERT(CONVERT(UNHEX({side}) USING utf8mb4) USING {name.partition('_')[0]}) COLLATE {name} AS {side}"
        for side in "ab"
    )
    answers = session.query(
        f"SELECT {', '.join(expressions)} FROM (SELECT n, {typed} FROM JSON_TABLE("
        f"'{json.dumps([[side.encode().hex() for side in pair] for pair in pairs])}', '$[*]' "
        "COLUMNS (n FOR ORDINALITY, a TEXT PATH '$[0]', b TEXT PATH '$[1]')) AS given) AS pairs ORDER BY n"
    )
    table = Table(TableName("shop", "t"), tuple(Column(side, Kind.TEXT, collation=name) for side in "ab"))
    functions = [
        compile_field(f"{sql} AS x", table, ServerDialect(session)).bind({"a": 0, "b": 1}) for sql in expressions
    ]
    return [
        (sql, pair, function(pair), theirs)
        for pair, row in zip(pairs, answers, strict=True)
        for sql, function, theirs in zip(expressions, functions, row, strict=True)
        if function(pair) != theirs
    ]


@pytest.mark.parametrize("name", COMMON)
def test_text_is_compared_matched_and_recased_as_on_the_server(session, name):
    if ("_0900_" in name) if session.mariadb else ("nopad" in name or "_uca1400" in name):
        with pytest.raises(Unfit, match="this server has no collation"):
            ServerDialect(session).collation(name)
        return
    for seed in range(int(os.environ.get("BINSYNC_TEST_SEEDS", "1"))):
        assert differences(session, name, seed) == []


@pytest.mark.parametrize("name", ["utf8mb4_czech_ci", "sjis_japanese_ci", "utf8mb4_bin; DROP TABLE t"])
def test_a_collation_that_cannot_be_reproduced_is_refused_with_a_way_round(session, name):
    with pytest.raises(Unfit, match="COLLATE utf8mb4_unicode_ci"):
        ServerDialect(session).collation(name)


def test_a_new_connection_does_not_load_a_collation_again(db):
    with Session(db.address) as first:
        loaded = ServerDialect(first).collation("utf8mb4_general_ci")
    with Session(db.address) as second:
        dialect = ServerDialect(second)
    assert dialect.collation("utf8mb4_general_ci") is loaded
