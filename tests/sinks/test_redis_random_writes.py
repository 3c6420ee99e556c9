"""Random writes across crashes; what Redis then holds is compared with SQL's own answer."""

import random
from collections import defaultdict

from tests.agent import kill
from tests.sinks.test_redis_outputs import entries, held, rule

COLUMNS = "(id INT PRIMARY KEY, shelf VARCHAR(9) COLLATE utf8mb4_bin, color VARCHAR(9) COLLATE utf8mb4_bin, price INT)"
RULES = {
    "t": rule(
        {"hash": "h:{id}"},
        {"set": "ids:{shelf}", "member": "{id}"},
        {"set": "colors:{shelf}", "member": "{color}"},
        {"zset": "prices:{shelf}", "member": "{id}", "score": "price"},
        {"zset": "best", "member": "{shelf}:{color}", "score": "price"},
        where="price IS NULL OR price < 80",
        fields=["color", "price"],
    ),
    "lower": rule({"set": "lower", "member": "{low}"}, fields=["LOWER(color) AS low"]),
    "u": rule({"set": "ids:{shelf}", "member": "{id}"}, table="u"),
    "log": rule({"stream": "log"}, fields="*"),
}
KEPT = "FROM t WHERE price IS NULL OR price < 80"
SETS = f"""
    SELECT CONCAT('ids:', shelf), id {KEPT} UNION ALL SELECT CONCAT('ids:', shelf), id FROM u
    UNION ALL SELECT CONCAT('colors:', shelf), color {KEPT} UNION ALL SELECT 'lower', LOWER(color) FROM t
"""
SCORES = f"""
    SELECT CONCAT('prices:', shelf), id, price {KEPT}
    UNION ALL SELECT 'best', CONCAT(shelf, ':', color) AS pair, MAX(price) {KEPT} GROUP BY pair
"""


def expected(db):
    sets, scored = defaultdict(set), defaultdict(dict)
    for key, member in (row for row in db.sql(SETS) if None not in row):
        sets[key].add(member)
    for key, member, score in (row for row in db.sql(SCORES) if None not in row):
        scored[key][member] = score
    hashes = {
        f"h:{id}": {name: str(value) for name, value in zip(("color", "price"), row, strict=True) if value is not None}
        for id, *row in db.sql(f"SELECT id, color, price {KEPT}")
    }
    return {**sets, **scored, **{key: fields for key, fields in hashes.items() if fields}}


def write(cursor, chance):
    """Returns how many rows of `t` it changed."""
    table, id = chance.choice("ttttu"), chance.randrange(60)
    shelf, color = chance.choice(["a", "a:b", "é", None]), chance.choice(["b:c", "c", "C", "", "red", None])
    price = chance.choice([None, *range(0, 100, 7)])
    statement, arguments = chance.choice(
        [
            *[("INSERT IGNORE INTO {} VALUES (%s, %s, %s, %s)", (id, shelf, color, price))] * 4,
            ("UPDATE {} SET shelf = %s WHERE id BETWEEN %s AND %s", (shelf, id, id + 2)),
            ("UPDATE {} SET color = %s, price = %s WHERE id = %s", (color, price, id)),
            ("UPDATE {} SET price = price - 3 WHERE color = %s", (color,)),
            ("UPDATE IGNORE {} SET id = %s WHERE id = %s", (chance.randrange(60), id)),
            ("DELETE FROM {} WHERE id BETWEEN %s AND %s", (id, id + 3)),
        ]
    )
    return cursor.execute(statement.format(table), arguments) * (table == "t")


def test_every_structure_converges_and_a_stream_has_each_change_once_across_crashes(db, agent, redis_server):
    chance, redis = random.Random(5), redis_server.client
    db.sql(f"CREATE TABLE t {COLUMNS}; CREATE TABLE u {COLUMNS}")
    with db.connect() as connection, connection.cursor() as cursor:
        for _ in range(150):
            write(cursor, chance)
        table, changed = {row[0]: row for row in db.sql("SELECT * FROM t")}, 0
        process = agent.configure(RULES).start()
        for round in range(5):
            agent.wait()
            assert held(redis) | {"log": "stream"} == expected(db) | {"log": "stream"}
            for step in range(400 * (round < 4)):
                changed += write(cursor, chance)
                if step == 100 and round % 2:  # A reconcile, of the rules that share keys with `u` too.
                    cursor.execute("TRUNCATE u")
                if step == 150 + 50 * round:
                    kill(process)
                    process = agent.start()

    found = entries(redis, "log")
    assert len(found) == changed
    for entry in found:
        if before := entry["before"]:
            assert table.pop(before["id"]) == tuple(before.values())
        if after := entry["after"]:
            table[after["id"]] = tuple(after.values())
    assert table == {row[0]: row for row in db.sql("SELECT * FROM t")}
    assert agent.json("verify")["ok"]
