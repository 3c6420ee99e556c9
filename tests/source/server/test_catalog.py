import pytest

from binsync.errors import Unfit
from binsync.model.schema import Column, ForeignKey, Kind, TableName
from binsync.source.server.catalog import Catalog
from binsync.source.server.session import Session


@pytest.fixture
def catalog(db):
    with Session(db.address) as session:
        yield Catalog(session)


def described(db, catalog, script):
    db.sql(script)
    return catalog.table(TableName(db.name, "t"))


def test_only_base_tables_of_users_exist(db, catalog):
    db.sql("CREATE TABLE t (id INT); CREATE TABLE T2 (id INT); CREATE VIEW v AS SELECT 1")
    names = catalog.table_names()

    assert [name.table for name in names if name.database == db.name] == ["T2", "t"]
    assert not any(name.database in ("mysql", "sys") for name in names)
    assert not catalog.ignores_case
    for absent in [
        (db.name, "v"),
        (db.name, "T"),
        (db.name, "%"),
        (db.name, "😀"),
        (db.name, "x" * 99),
        ("", ""),
    ]:
        assert catalog.table(TableName(*absent)) is None


def test_columns_are_described_in_order_and_as_they_are_now(db, catalog):
    described(db, catalog, "CREATE TABLE t (id MEDIUMINT UNSIGNED PRIMARY KEY, at TIMESTAMP(3) NULL DEFAULT NOW(3))")
    table = described(
        db,
        catalog,
        """ALTER TABLE t ADD price DECIMAL(7,2) NOT NULL DEFAULT 0 INVISIBLE FIRST, ADD j JSON,
        ADD twice INT AS (id * 2),
        ADD s VARCHAR(5) COLLATE utf8mb4_bin, ADD b BINARY(2) DEFAULT x'FFFE', ADD c VARBINARY(2) DEFAULT x'FFFE'""",
    )

    assert table.columns[:3] == (
        Column("price", Kind.DECIMAL, nullable=False, size=7, scale=2, sql_type="decimal"),
        Column("id", Kind.INTEGER, nullable=False, unsigned=True, size=3, sql_type="mediumint"),
        Column("at", Kind.TIMESTAMP, scale=3, sql_type="timestamp"),
    )
    assert table.column("j").kind is Kind.JSON
    assert [column.name for column in table.columns if column.generated] == ["twice"]
    assert table.column("s") == Column("s", Kind.TEXT, size=20, collation="utf8mb4_bin", sql_type="varchar")
    assert catalog.collations[46] == "utf8mb4_bin"


def test_unique_keys_include_prefixes_but_no_expressions(db, catalog):
    functional = "" if db.server.mariadb else ", UNIQUE (c, (a + 1))"
    table = described(
        db,
        catalog,
        f"CREATE TABLE t (a INT, b TEXT NOT NULL, c INT NOT NULL, UNIQUE (a), UNIQUE (b(5), c), KEY (c){functional})",
    )

    assert table.key == ("b", "c")
    assert table.unique_keys == (("b", "c"), ("a",))


def test_foreign_keys_are_read_by_the_read_only_account_and_comments_are_not(db, catalog):
    fake = "FOREIGN KEY (`x`) REFERENCES `p` (`a`) '' CHECK (json_valid(`x`))"
    table = described(
        db,
        catalog,
        f"""CREATE TABLE `p``,'` (a INT, `b c` INT, PRIMARY KEY (a, `b c`));
        CREATE TABLE t (id INT PRIMARY KEY, up INT, x LONGTEXT COMMENT '{fake}', a INT, b INT,
            CONSTRAINT f1 FOREIGN KEY (a, b) REFERENCES `p``,'` (a, `b c`) ON DELETE SET NULL ON UPDATE CASCADE,
            CONSTRAINT f2 FOREIGN KEY (up) REFERENCES t (id) ON DELETE CASCADE ON UPDATE RESTRICT)""",
    )

    assert table.column("x").kind is Kind.TEXT
    assert table.foreign_keys == (
        ForeignKey(table.name, ("a", "b"), TableName(db.name, "p`,'"), ("a", "b c"), "SET NULL", "CASCADE"),
        ForeignKey(table.name, ("up",), table.name, ("id",), "CASCADE", "RESTRICT"),
    )


def test_a_parent_in_another_database_keeps_its_database(db, catalog):
    script = "SET foreign_key_checks = 0; CREATE TABLE t (a INT, FOREIGN KEY (a) REFERENCES elsewhere.p (id))"

    assert described(db, catalog, script).foreign_keys[0].parent == TableName("elsewhere", "p")


def test_a_generated_primary_key_is_seen_even_where_the_server_hides_it(db):
    if db.server.mariadb:
        pytest.skip("MariaDB generates none")
    db.sql("SET GLOBAL show_gipk_in_create_table_and_information_schema = OFF")
    with Session(db.address) as session:
        db.sql("SET GLOBAL show_gipk_in_create_table_and_information_schema = ON")
        table = described(db, Catalog(session), "SET sql_generate_invisible_primary_key = ON; CREATE TABLE t (n INT)")

    assert table.key == ("my_row_id",)
    assert [column.name for column in table.columns] == ["my_row_id", "n"]


def test_a_system_versioned_table_is_refused(db, catalog):
    if not db.server.mariadb:
        pytest.skip("only MariaDB has them")
    with pytest.raises(Unfit, match="system-versioned"):
        described(db, catalog, "CREATE TABLE t (id INT PRIMARY KEY) WITH SYSTEM VERSIONING")
