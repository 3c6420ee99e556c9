"""Tables and their writes. MySQL makes the rows, from samples, much faster than Python could send them."""

import json
import random
import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from binsync.sandbox import MysqlServer

DATABASE = "market"
MARKER = "marker"  # A table of one row.
SAMPLES = 10_000
ROWS_IN_AN_INSERT = 100
REVISION = ("INT NOT NULL", "0")


class Load(NamedTuple):
    name: str
    rows: int
    write: Callable[[MysqlServer], object]


@dataclass(frozen=True)
class Tables:
    """Tables of one layout, which take turns at being written.

    Each column has its type, and SQL for its value in row `n`. A value outside the key may use a sample's columns.
    """

    columns: Mapping[str, tuple[str, str]]
    key: Sequence[str] = ("id",)
    names: Sequence[str] = ("listings",)

    def create(self, mysql: MysqlServer) -> None:
        columns = ", ".join(f"{name} {type}" for name, (type, _) in self.columns.items())
        statements = (f"CREATE TABLE {name} ({columns}, PRIMARY KEY ({', '.join(self.key)}))" for name in self.names)
        mysql.sql("; ".join(statements), DATABASE)

    def loads(self, rows: int) -> list[Load]:
        """No row changes twice within a load, so no write can be coalesced away."""
        each = max(1, rows // len(self.names) // ROWS_IN_AN_INSERT) * ROWS_IN_AN_INSERT
        return [
            Load("100-row inserts", each * len(self.names), lambda mysql: self.insert(mysql, each)),
            Load("1-row updates", each // 2 * len(self.names), lambda mysql: self.update(mysql, each // 2)),
        ]

    def insert(
        self, mysql: MysqlServer, rows: int, at_a_time: int = ROWS_IN_AN_INSERT, one_transaction: bool = False
    ) -> None:
        """Into each table the rows below `rows`, at revision 0. `at_a_time` must divide SAMPLES."""
        values = ", ".join(value for _, value in self.columns.values())
        with mysql.connect(DATABASE, autocommit=not one_transaction) as connection:
            for n in range(0, rows, at_a_time):
                first = n % SAMPLES
                taken = f"id >= {first} AND id < {first + min(at_a_time, rows - n)}"
                source = f"(SELECT id + {n - first} AS n, samples.* FROM samples WHERE {taken}) AS sample"
                for name in self.names:
                    connection.query(f"INSERT INTO {name} SELECT {values} FROM {source}")
            connection.commit()

    def update(self, mysql: MysqlServer, rows: int) -> None:
        """The rows below `rows` to their next revision, each in its own transaction."""
        row = " AND ".join(f"{name} = {self.columns[name][1]}" for name in self.key)
        repeat(mysql, rows, "; ".join(f"UPDATE {name} SET revision = revision + 1 WHERE {row}" for name in self.names))


LISTINGS = Tables(
    {
        "id": ("BIGINT", "n"),
        "revision": REVISION,
        "code": ("CHAR(16) NOT NULL", "LEFT(MD5(n), 16)"),
        "title": ("VARCHAR(120) NOT NULL", "title"),
        "body": ("TEXT NOT NULL", "body"),
        "price": ("DECIMAL(10, 2) NOT NULL", "price"),
        "state": ("ENUM('new', 'used', 'sold') NOT NULL", "state"),
        "seller_id": ("INT", "seller_id"),
        "details": ("JSON NOT NULL", "details"),
        "rating": ("DOUBLE NOT NULL", "rating"),
        "listed_at": ("DATETIME(6) NOT NULL", "listed_at + INTERVAL n SECOND"),
        "seen_at": ("TIMESTAMP(3) NOT NULL", "NOW(3)"),
    }
)


def create(mysql: MysqlServer) -> None:
    """The database, with the same `samples` every time."""
    chance = random.Random(0)
    vocabulary = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 10))) for _ in range(8000)]

    def words(count: int) -> str:
        return " ".join(chance.choices(vocabulary, k=count))

    def sample(id: int) -> tuple[object, ...]:
        details = json.dumps({"city": words(1), "photos": chance.randrange(12), "labels": words(2).split()})
        seller = chance.randrange(50_000) if id % 10 else None
        day = f"2024-{chance.randint(1, 12):02}-{chance.randint(1, 28):02} 09:00:00.{chance.randrange(10**6):06}"
        price, state = chance.randrange(10**5) / 100, chance.randint(1, 3)
        return id, 0, f"{id:016}", words(4), words(25), price, state, seller, details, 5 * chance.random(), day, day

    mysql.sql(f"CREATE DATABASE {DATABASE}; CREATE TABLE {DATABASE}.{MARKER} (id INT PRIMARY KEY)")
    Tables(LISTINGS.columns, names=["samples"]).create(mysql)
    with mysql.connect(DATABASE) as connection, connection.cursor() as cursor:
        cursor.execute(f"INSERT INTO {MARKER} VALUES (0)")
        cursor.executemany(f"INSERT INTO samples VALUES ({', '.join(['%s'] * 12)})", list(map(sample, range(SAMPLES))))


def clear(mysql: MysqlServer) -> None:
    """Drop all tables that `create` didn't make."""
    if names := {name for (name,) in mysql.sql("SHOW TABLES", DATABASE)} - {"samples", MARKER}:
        mysql.sql(f"SET foreign_key_checks = 0; DROP TABLE {', '.join(names)}", DATABASE)


def repeat(mysql: MysqlServer, count: int, statements: str) -> None:
    """For each `n` below `count`, each statement in a transaction of its own."""
    procedure = f"CREATE PROCEDURE repeated(n BIGINT) WHILE n < {count} DO {statements}; SET n = n + 1; END WHILE"
    mysql.sql(f"SET sql_log_bin = 0; DROP PROCEDURE IF EXISTS repeated; {procedure}", DATABASE)
    mysql.sql("CALL repeated(0)", DATABASE)


def start_file(mysql: MysqlServer) -> None:
    """Given only GTIDs, a server reads its binlog file from the start, which would count as the reader's time."""
    mysql.sql("FLUSH LOCAL BINARY LOGS")
