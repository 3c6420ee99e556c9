import pytest

from binsync.errors import Unfit
from binsync.source.binlog.rows import require_decodable
from binsync.source.binlog.rows.charsets import MULTI_BYTE, SINGLE_BYTE, text_decoder
from tests.source.logged import Logged

ONE = "SELECT CHAR(n) AS code FROM bytes"
TWO = "SELECT CHAR(a.n, b.n) FROM bytes a, bytes b WHERE a.n > 127 AND b.n > 47"
LONGER = {
    "ujis": "SELECT CHAR(143, a.n, b.n) FROM bytes a, bytes b WHERE a.n > 160 AND b.n > 160",
    # All of the BMP, and both ends of the planes above it.
    "gb18030": """SELECT CHAR(a.n, b.n, c.n, d.n) FROM bytes a, bytes b, bytes c, bytes d
        WHERE a.n IN (129, 130, 131, 132, 144, 227)
        AND b.n BETWEEN 48 AND 57 AND c.n > 128 AND d.n BETWEEN 48 AND 57""",
}


@pytest.mark.parametrize("charset", [*SINGLE_BYTE, *MULTI_BYTE])
def test_every_code_decodes_to_what_the_server_converts_it_to(db, charset):
    if not db.sql(f"SHOW CHARSET LIKE '{charset}'"):
        pytest.skip("this server lacks the character set")
    codes = " UNION ALL ".join(filter(None, [ONE, charset in MULTI_BYTE and TWO, LONGER.get(charset)]))
    rows = db.sql(f"""
        SET sql_mode = '', sql_log_bin = 0;
        CREATE TEMPORARY TABLE t (code VARBINARY(4), text VARCHAR(4) CHARSET {charset}) ENGINE = MyISAM;
        INSERT INTO t WITH RECURSIVE bytes (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM bytes WHERE n < 255)
            SELECT code, code FROM ({codes}) codes;
        SELECT code, text FROM t WHERE code = CAST(text AS BINARY) AND CHAR_LENGTH(text) = 1""")
    decode = text_decoder(f"{charset}_bin")

    assert len(rows) >= (8000 if charset in MULTI_BYTE else 128)
    assert [code for code, text in rows if decode(code) != text] == []
    assert decode(b"".join(code for code, _ in rows)) == "".join(text for _, text in rows)


def test_a_character_set_without_a_codec_is_refused_only_when_its_column_is_asked_for(db):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(9) CHARSET dec8, e ENUM('a') CHARSET swe7, n INT)")
    logged = Logged(db, "INSERT INTO t VALUES (1, 'x', 'a', 2)")

    assert logged.changes(["n"]) == [(None, (2,))]
    for name in "se":
        with pytest.raises(Unfit, match=f"`{name}` has the collation .* convert the column to utf8mb4"):
            logged.changes([name])
        with pytest.raises(Unfit):
            require_decodable(logged.table.column(name))
