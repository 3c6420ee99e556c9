"""Random foreign keys and random writes. Redis must end right, and lose only the cached keys of rows that changed.

Each write gives its row a new `rev`. A cascade can't, so the tables are read after each statement to see what it did.
"""

import contextlib
import itertools
import os
import random

import pymysql
import pytest

from tests.agent import parse
from tests.engine.jobs.cascades.test_cascade_replay import current, repaired
from tests.engine.oracle import cache, live_and_stopped

SEEDS = os.environ.get("BINSYNC_TEST_SEEDS", "1").split()
ON_DELETE, ON_UPDATE = ("CASCADE",) * 3 + ("SET NULL",) * 2, ("CASCADE",) * 3 + ("SET NULL", "RESTRICT")
TABLES, IDS = 7, range(1, 10)
REFUSED = (1062, 1451, 1452, 1761, 3008, 1296, 1030)  # Duplicates, orphans, and cascades that are too deep.
UNCHECKED = "/* without foreign_key_checks */ "
XA_END = ["XA END 'x'", "XA PREPARE 'x'", "XA COMMIT 'x'"]


class Schema:
    """A table's key is a number, a text in any letter case, or two numbers. It may refer to itself."""

    def __init__(self, chance):
        self.chance, self.revisions = chance, itertools.count()
        self.kinds = {f"t{n}": chance.choice(["number", "number", "text", "pair"]) for n in range(TABLES)}
        names = list(self.kinds)
        self.parents = {name: chance.choices(names[: at + 1], k=min(at, 2)) for at, name in enumerate(names)}

    def columns(self, name, prefix="id"):
        return [prefix, f"{prefix}2"][: 1 + (self.kinds[name] == "pair")]

    def references(self, name):
        return [(parent, self.columns(parent, f"up{at}_")) for at, parent in enumerate(self.parents[name])]

    def create(self, name):
        typed = [(name, self.columns(name)), *self.references(name)]
        parts = [f"{c} {'VARCHAR(9)' if self.kinds[of] == 'text' else 'INT'}" for of, each in typed for c in each]
        parts += ["rev INT", f"PRIMARY KEY ({', '.join(self.columns(name))})"]
        parts += [
            f"FOREIGN KEY ({', '.join(columns)}) REFERENCES {parent} ({', '.join(self.columns(parent))}) "
            f"ON DELETE {self.chance.choice(ON_DELETE)} ON UPDATE {self.chance.choice(ON_UPDATE)}"
            for parent, columns in self.references(name)
        ]
        return f"CREATE TABLE {name} ({', '.join(parts)})"

    def address(self, name):
        return ":".join(f"{{{column}}}" for column in self.columns(name))

    def rule(self, name):
        address = self.address(name)
        outputs = [
            {"string": f"{name}:{address}"},
            {"invalidate": [f"page-{name}:{address}", f"view-{name}:{address}:*"]},
            {"set": f"set-{name}:{{rev}}", "member": address},
        ]
        return {"table": name, "fields": "*", "to": [{"sink": "cache"} | output for output in outputs]}

    def key(self, name, is_own=False):
        """Only references vary in letter case, so that each row has cached keys of its own."""
        id = self.chance.choice(IDS)
        letter = "k" if is_own else self.chance.choice("kK")
        return {"number": [str(id)], "text": [f"'{letter}{id}'"], "pair": [str(id % 3), str(id // 3)]}[self.kinds[name]]

    def equal(self, columns, values, joint=", "):
        return joint.join(map("{} = {}".format, columns, values))

    def row(self, name):
        ups = (self.key(it) if self.chance.random() < 0.8 else ["NULL"] * len(c) for it, c in self.references(name))
        return f"({', '.join([*self.key(name, True), *itertools.chain(*ups), str(next(self.revisions))])})"

    def insert(self, name):
        return f"INSERT IGNORE INTO {name} VALUES {', '.join(self.row(name) for _ in range(8))}"

    def write(self):
        name, rev = self.chance.choice(list(self.kinds)), f"rev = {next(self.revisions)}"
        own = self.columns(name)
        one, two = (self.equal(own, self.key(name), " AND ") for _ in range(2))
        moved = self.equal(own, self.key(name, True))
        forms = {
            self.insert(name): 8,
            f"REPLACE INTO {name} VALUES {self.row(name)}, {self.row(name)}": 1,
            f"INSERT INTO {name} VALUES {self.row(name)} ON DUPLICATE KEY UPDATE {moved}, {rev}": 1,
            f"DELETE FROM {name} WHERE {one} OR {two}": 1,
            f"UPDATE {name} SET {moved}, {rev} WHERE {one}": 2,
            f"{UNCHECKED}DELETE FROM {name} WHERE {one}": 0.3,
        }
        for parent, columns in self.references(name):
            forms[f"UPDATE {name} SET {self.equal(columns, self.key(parent))}, {rev} WHERE {one}"] = 1
            joined = self.equal([f"c.{c}" for c in columns], [f"p.{c}" for c in self.columns(parent)], " AND ")
            if parent != name:
                forms[f"DELETE p FROM {parent} p JOIN {name} c ON {joined} WHERE c.rev % 7 = 0"] = 0.3
        return self.chance.choices(list(forms), list(forms.values()))[0]


def rows_of(cursor, schema, names):
    found = {}
    for name in names:
        cursor.execute(f"SELECT * FROM {name}")
        found |= {f"{name}:{schema.address(name).format(**row)}": row for row in cursor.fetchall()}
    return found


def transaction(cursor, schema, names, before):
    """Returns the entries that it changed at any time."""
    chance, touched = schema.chance, set()
    begin, end = chance.choice([(["BEGIN"], ["COMMIT"])] * 3 + [(["XA START 'x'"], XA_END)])
    for statement in [*begin, *(schema.write() for _ in range(chance.randint(1, 4)))]:
        is_undone = statement not in begin and chance.random() < 0.1
        if is_undone:
            cursor.execute("SAVEPOINT here")
        cursor.execute(f"SET foreign_key_checks = {int(not statement.startswith(UNCHECKED))}")
        try:
            cursor.execute(statement)
        except pymysql.MySQLError as error:
            assert error.args[0] in REFUSED, statement
        if is_undone:
            cursor.execute("ROLLBACK TO here")
        now = rows_of(cursor, schema, names)
        touched |= {key for key in before if before[key] != now.get(key)}
    for statement in end:
        cursor.execute(statement)
    return touched


@live_and_stopped
@pytest.mark.parametrize("seed", SEEDS)
def test_each_entry_ends_right_and_only_changed_rows_lose_their_cached_keys(db, agent, redis_server, seed, live):
    schema = Schema(chance := random.Random(seed))
    db.sql("; ".join(map(schema.create, schema.kinds)))
    db.sql("; ".join(schema.insert(name) for name in schema.kinds for _ in range(4)))
    names = [*chance.sample(list(schema.kinds)[:-1], TABLES - 3), f"t{TABLES - 1}"]  # Cascades pass the others.
    agent.configure({name: schema.rule(name) for name in names})
    client = redis_server.client
    replays = live and not db.server.mariadb  # There cascades in quick succession are compared.
    with contextlib.ExitStack() as stack:
        stack.enter_context(current(agent, db)) if live else agent.once()
        cursor = stack.enter_context(db.connect(cursorclass=pymysql.cursors.DictCursor)).cursor()
        for _ in range(6 if live else 3):
            before = rows_of(cursor, schema, names)
            cache(redis_server, *(name for key in before for name in cached_keys(key)))
            touched = set().union(*(transaction(cursor, schema, names, before) for _ in range(15)))
            agent.wait() if live else agent.once()

            rows = rows_of(cursor, schema, names)
            sets = {key.decode(): client.smembers(key) for key in client.keys("set-*")}
            assert sets == members(rows)
            found = dict(zip(texts := client.keys("t?:*"), client.mget(texts), strict=True))
            assert {key.decode(): parse(text) for key, text in found.items()} == rows
            left = {key.decode() for key in client.keys("page-*") + client.keys("view-*")}
            assert not left & {name for key in touched for name in cached_keys(key)}
            # A comparison can't tell the rows that a cascade changed from those that had the same value already.
            assert not replays or left >= {name for key in before.keys() - touched for name in cached_keys(key)}
    assert not (replays and repaired(agent))


def cached_keys(entry):
    return f"page-{entry}", f"view-{entry}:1"


def members(rows):
    found = {}
    for entry, row in rows.items():
        name, _, address = entry.partition(":")
        found.setdefault(f"set-{name}:{row['rev']}", set()).add(address.encode())
    return found
