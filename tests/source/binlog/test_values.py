"""Each type's edge values, spelled out: the binlog and a SELECT must both give exactly these."""

from decimal import Decimal

import pytest

from binsync.model.values import JSON_NULL, InvalidDate
from tests.source.logged import Logged, exact

MYSQL = ("8.0", "8.4", "9.6")
WIDE = "12345678901234567890123456789012345.000000000000000000000000000001"


def case(sql_type, values, only=None):
    return pytest.param(sql_type, values, only, id=sql_type[:40])


def same(*texts):
    return {f"'{text}'": text for text in texts}


def shape(name, coordinates):
    return {"type": name, "coordinates": coordinates}


CASES = [
    case("TINYINT", {"-128": -128, "127": 127}),
    case("SMALLINT UNSIGNED", {"65535": 65535}),
    case("MEDIUMINT", {"-8388608": -8388608, "-1": -1, "8388607": 8388607}),
    case("MEDIUMINT UNSIGNED", {"16777215": 16777215}),
    case("INT(8) ZEROFILL", {"0": 0, "4294967295": 4294967295}),
    case("BIGINT", {"-9223372036854775808": -(2**63)}),
    case("BIGINT UNSIGNED", {"18446744073709551615": 2**64 - 1}),
    case("YEAR", {"0": 0, "1901": 1901, "2155": 2155}),
    case("BIT(10)", {"773": 773, "0": 0}),
    case("BIT(64)", {"18446744073709551615": 2**64 - 1}),
    case("DECIMAL(12,2)", same("-0.05", "0.00", "19.90", "9999999999.99", "-1000000000.00")),
    case("DECIMAL(65,30)", same(WIDE, "-" + WIDE)),
    case("DECIMAL(9,9)", same("-0.000000001", "0.999999999")),
    case("DECIMAL(10,0)", same("0", "-1000000000")),
    case("DECIMAL(8,2) ZEROFILL", same("1.50", "0.00")),
    case("FLOAT", {"0.1": 0.1, "1234567.5": 1234567.5, "1e-45": 1e-45, "3.4028234e38": 3.4028235e38, "0": 0.0}),
    case("FLOAT(7,2)", {"19.9": 19.9}),
    case("DOUBLE", {"0.30000000000000004": 0.30000000000000004, "-1.7976931348623157e308": -1.7976931348623157e308}),
    case("DOUBLE(30,3)", {"1e25": 1e25, "0.1": 0.1}),
    case("CHAR(200)", {"'pad  '": "pad", "''": "", "' é😀'": " é😀"}),
    case("CHAR(4) CHARSET utf32", {"'ü '": "ü", "'Ġ†'": "Ġ†"}),
    case("CHAR(4) CHARSET utf16le", {"'† '": "†"}),
    case("CHAR(4) COLLATE utf8mb4_0900_bin", {"'a  '": "a"}, MYSQL),
    case("CHAR(4) COLLATE utf8mb4_uca1400_nopad_ai_ci", {"'a  '": "a"}, ["mariadb"]),
    case("VARCHAR(9)", same("a ")),
    case("TINYTEXT", {"_binary x'61EDA080'": "a" + "\ufffd" * 3}, ["mariadb"]),
    case("VARCHAR(9) CHARSET ucs2", {"_ucs2 x'0061D83DDE00'": "a" + "\ufffd" * 6, **same("Ωz")}),
    case("VARCHAR(9) CHARSET latin1", {"_latin1 x'809DE9'": "€\x9dé"}),
    case("VARCHAR(9) CHARSET utf16", same("A😀")),
    case("MEDIUMTEXT CHARSET gbk", {"REPEAT('商品', 20000)": "商品" * 20000}),
    case("BINARY(4)", {"x'AB12'": b"\xab\x12\0\0", "''": bytes(4), "'a   '": b"a   "}),
    case("VARBINARY(300)", {"x'FF00'": b"\xff\0", "''": b""}),
    case("LONGBLOB", {"REPEAT(x'FE', 17000000)": b"\xfe" * 17_000_000}),
    case(
        "ENUM('tea','café','it''s','a\\\\b,\\n') CHARSET latin1",
        {"'soup'": "", "2": "café", "3": "it's", "4": "a\\b,\n"},
    ),
    case("ENUM('a','é') CHARSET utf16", same("é")),
    case("ENUM('a','b') CHARSET binary", same("b")),
    case(f"ENUM({','.join(repr(f'n{n}') for n in range(300))})", same("n0", "n299")),
    case("SET('olive','basil','corn')", {"''": [], "'corn,olive'": ["olive", "corn"]}),
    case("SET('','a')", {"1": [], "2": ["a"], "3": ["a"]}),
    case(f"SET({','.join(repr(f'n{n}') for n in range(64))})", {"'n63,n0'": ["n0", "n63"]}),
    case(
        "DATE",
        same("1000-01-01", "2024-02-29", *map(InvalidDate, ["0000-00-00", "2024-05-00", "2023-02-29", "0000-01-01"])),
    ),
    case("DATETIME", same("9999-12-31T23:59:59", InvalidDate("2023-02-31T10:00:00"))),
    case("DATETIME(1)", same("2024-03-01T09:00:00.9")),
    case("DATETIME(4)", same("2024-03-01T16:08:00.0102")),
    case("DATETIME(6)", {"0": InvalidDate("0000-00-00T00:00:00.000000"), **same("2024-03-01T09:00:00.000001")}),
    case("TIMESTAMP NULL", {"'2024-03-01 05:00:00'": "2024-02-29T23:15:00Z", "0": InvalidDate("0000-00-00T00:00:00Z")}),
    case("TIMESTAMP(5) NULL", {"'2038-01-19 08:59:07.00001'": "2038-01-19T03:14:07.00001Z"}),
    case("TIME", same("838:59:59", "-838:59:59", "00:00:00")),
    case("TIME(2)", same("-00:00:00.03", "-00:00:01.00")),
    case("TIME(3)", same("-100:01:02.003")),
    case("TIME(6)", same("-00:00:01.250000", "00:00:00.000001")),
    case(
        "JSON",
        {
            """'{"": true, "big": 18446744073709551615, "città": ["é", {"n": -70000}]}'""": {
                "": True,
                "big": 2**64 - 1,
                "città": ["é", {"n": -70000}],
            },
            """'"solo"'""": "solo",
            "'null'": JSON_NULL,
            "'[1.5, false, null, {}, [], -1, 40000, 1e300, 0.00001, 2.0]'": [
                1.5,
                False,
                None,
                {},
                [],
                -1,
                40000,
                1e300,
                1e-5,
                2.0,
            ],
            "JSON_OBJECT('a', REPEAT('x', 70000), 'b', JSON_ARRAY(70000), 'c', -70000)": {
                "a": "x" * 70000,
                "b": [70000],
                "c": -70000,
            },
            f"JSON_ARRAY(-12.50, 0.5, CAST(7 AS DECIMAL), {WIDE}, 99999999999999999999)": [
                Decimal("-12.50"),
                0.5,
                7,
                Decimal(WIDE),
                Decimal("99999999999999999999"),
            ],
        },
    ),
    case(
        "JSON COMMENT 'of SQL values'",
        {
            "JSON_ARRAY(DATE '2024-03-01', TIMESTAMP '2024-03-01 09:00:00.5', TIME '-25:00:01', x'CAFE')": [
                "2024-03-01",
                "2024-03-01 09:00:00.500000",
                "-25:00:01.000000",
                "base64:type15:yv4=",
            ],
            "JSON_ARRAY(CAST(REPEAT('a', 60) AS BINARY(60)))": ["base64:type15:" + "YWFh" * 19 + "\nYWFh"],
            "CONCAT(REPEAT('[', 99), REPEAT(']', 99))": eval("[" * 99 + "]" * 99),
        },
        MYSQL,
    ),
    case("POINT SRID 4326", {"ST_GeomFromText('POINT(48.5 2.25)', 4326)": shape("Point", [2.25, 48.5])}, MYSQL),
    case(
        "GEOMETRY",
        {
            "ST_GeomFromText('MULTIPOINT(1 2,3 4)')": shape("MultiPoint", [[1.0, 2.0], [3.0, 4.0]]),
            "ST_GeomFromText('MULTIPOLYGON(((0 0,1 0,1 1,0 0)))')": shape(
                "MultiPolygon", [[[[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 0.0]]]]
            ),
            "ST_GeomFromText('GEOMETRYCOLLECTION(LINESTRING(0 0,500 1.5))')": {
                "type": "GeometryCollection",
                "geometries": [shape("LineString", [[0.0, 0.0], [500.0, 1.5]])],
            },
        },
    ),
    case("VECTOR(3)", {"STRING_TO_VECTOR('[0.1,-2,3.5]')": [0.1, -2.0, 3.5]}, ["9.6"]),
    case(
        "UUID",
        same(
            "6ccd780c-baba-1026-9564-5b8c65602400",
            "00000000-0000-0000-0000-000000000000",
            "018f3c5e-7a00-7000-8000-000000000000",
        ),
        ["mariadb"],
    ),
    case("INET4", same("10.0.0.0", "0.0.0.0"), ["mariadb"]),
    case(
        "INET6",
        same("::", "::1", "2001:db8::", "::ffff:1.2.3.4", "::1.2.3.4", "1::2:3:4:5:6:7", "1:0:2::3:0:4"),
        ["mariadb"],
    ),
    case("TEXT COMPRESSED", {"REPEAT('é', 900)": "é" * 900, **same("short", "")}, ["mariadb"]),
    case("VARCHAR(255) COMPRESSED CHARSET latin1", {"REPEAT('é', 255)": "é" * 255}, ["mariadb"]),
]


@pytest.mark.parametrize(("sql_type", "values", "only"), CASES)
def test_the_binlog_and_a_select_give_the_stated_value(db, sql_type, values, only):
    if only and db.server.version not in only:
        pytest.skip("this server lacks the type")
    values = {**values, "NULL": None}
    # The columns behind it show whether this one shifts the table map's lists of signs and character sets.
    db.sql(f"CREATE TABLE t (id INT PRIMARY KEY, v {sql_type}, n TINYINT UNSIGNED, s VARCHAR(5) CHARSET latin1)")
    rows = ", ".join(f"({id}, {sql}, 200, 'é')" for id, sql in enumerate(values))
    logged = Logged(db, f"SET sql_mode = 'ALLOW_INVALID_DATES'; INSERT INTO t VALUES {rows}")

    expected = exact([(id, value, 200, "é") for id, value in enumerate(values.values())])
    assert exact([after for _, after in logged.changes()]) == expected
    assert exact(logged.selected()) == expected
    assert logged.changes(["s"]) == [(None, ("é",))] * len(values)
    assert logged.layout.table == logged.table
