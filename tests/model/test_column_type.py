"""`keeps_values` against what the server does outside strict mode, where it cuts values without an error."""

import itertools
import random

from binsync.model.column_type import ColumnType, keeps_values
from binsync.model.schema import TableName
from binsync.source.server.catalog import Catalog
from binsync.source.server.session import Session

SEED, PAIRS = 12, 300  # Each pair is one column.
INTEGERS = [f"{size}INT {sign}" for size in ("TINY", "MEDIUM", "", "BIG") for sign in ("", "UNSIGNED", "ZEROFILL")]
DECIMALS = [f"DECIMAL({digits}) {sign}" for digits in ("4,1", "4,2", "9,2") for sign in ("", "UNSIGNED")]
NUMBERS = [*INTEGERS, *DECIMALS, "FLOAT", "FLOAT(5,2)", "FLOAT(3,2)", "DOUBLE", "BIT(3)", "BIT(20)", "YEAR"]
TEXTS = ["CHAR(3)", "CHAR(70)", "VARCHAR(3)", "VARCHAR(70)", "TINYTEXT", "TEXT", "VARCHAR(70) CHARSET latin1"]
BYTES = ["BINARY(3)", "BINARY(9)", "VARBINARY(3)", "VARBINARY(260)", "TINYBLOB", "BLOB"]
LABELS = [f"{kind}({labels})" for kind in ("ENUM", "SET") for labels in ("'a'", "'a','b'", "'b','a'", "'a','b''c'")]
MOMENTS = ["DATE", "DATETIME", "DATETIME(3)", "TIMESTAMP(3)", "TIME", "TIME(3)"]
FAMILIES = [
    (NUMBERS, ["0", "-1e30", "1e30", "-1", "1.255"]),
    (TEXTS + BYTES, ["''", "'a  '", "REPEAT('x', 300)", "REPEAT('😀', 300)", "'é'"]),
    (LABELS, ["''", "'a'", "'b'", "'a,b'", "'b''c'"]),
    (MOMENTS, ["0", "'2001-02-03 04:05:06.789'", "'9999-12-31'", "'1000-01-01'", "'800:00:00'"]),
]


def test_a_type_that_is_said_to_keep_values_keeps_them(db):
    chance, name = random.Random(SEED), TableName(db.name, "t")
    pairs = [(*pair, values) for types, values in FAMILIES for pair in itertools.product(types, repeat=2)]
    chance.shuffle(pairs)
    catalog, kept = Catalog(session := Session(db.address)), 0

    def look():
        columns = ", ".join(f"HEX(CONCAT(c{n}{' + 0' * ('BIT' in old)}))" for n, (old, _, _) in enumerate(some))
        values = zip(*db.sql(f"SELECT {columns} FROM t ORDER BY id"), strict=True)
        return zip(map(ColumnType.of, catalog.table(name).columns[1:]), values, strict=True)

    def definitions(side):
        return [f"c{n} {each[side]} {chance.choice(['NULL', 'NULL', 'NOT NULL'])}" for n, each in enumerate(some)]

    for some in (pairs[at : at + PAIRS] for at in range(0, len(pairs), PAIRS)):
        rows = enumerate(zip(*([*values, "NULL"] for _, _, values in some), strict=True))
        db.sql(f"""
            SET sql_mode = '', innodb_strict_mode = OFF; DROP TABLE IF EXISTS t;
            CREATE TABLE t (id INT PRIMARY KEY, {", ".join(definitions(0))}) CHARSET utf8mb4;
            INSERT INTO t VALUES {", ".join(f"({id}, {', '.join(row)})" for id, row in rows)}""")
        before = look()
        db.sql(f"SET sql_mode = '', innodb_strict_mode = OFF; ALTER TABLE t MODIFY {', MODIFY '.join(definitions(1))}")
        for (old, old_values), (new, new_values) in zip(before, look(), strict=True):
            kept += keeps_values(old, new)
            assert old_values == new_values or not keeps_values(old, new), (old, new)
    session.close()
    assert kept > 60
