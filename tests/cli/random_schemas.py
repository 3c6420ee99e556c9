"""Schemas with awkward names, keys and references. Each table has one row, whose secrets are all SECRET."""

from binsync.model.schema import quote_name

SECRET = "hunter2"
ODD = [
    *(
        "order",
        "select",
        "on",
        "no",
        "null",
        "true",
        "007",
        "1e3",
        "<<",
        "~",
        "a b",
        " lead",
        "a`b",
        "`",
        "a\\",
        "x: y",
    ),
    *("${HOME}", "$${X}", "${", "{x}", "}", "a #b", "a.b", ".", "it's", 'say "hi"', "a:b", "a!r", "[0]", "100%", "%s"),
    *("Größe", "İl", "商品", "नाम", "_id", "_source", "_binsync", "_table", "-x", "binsync", "binsync-x", "a_b", "a-b"),
    *("*", "a*", "a, b", "a\nb", "a\u2028b", "\x1b[31m", "\x85x", "\xa0", "x" * 60, "parent", "items", "links"),
]
SECRET_COLUMNS = ["password", "passwordHash", "API_KEY", "reset_token", "salt", "card number", "client.secret"]
KEY_TYPES = {"INT": "1", "BIGINT UNSIGNED": "1", "VARCHAR(20)": "'k'", "BINARY(2)": "'ab'", "DATE": "'2024-03-01'"}
KEY_TYPES |= {"DOUBLE": "1.5", "SET('a')": "'a'", "ENUM('a')": "'a'", "CHAR(3) CHARSET swe7": "'k'"}
TYPES = {"TEXT": "'t'", "BLOB": "'b'", "JSON": "'{}'", "POINT": "POINT(1, 2)", "DATETIME": "NOW()", **KEY_TYPES}
ACTIONS = ["", "ON DELETE CASCADE", "ON DELETE CASCADE ON UPDATE CASCADE"]


def random_schema(random, size, case_matters):
    """Gives the statements. References may lead to the table itself, round in a cycle, or to a missing table."""
    names = random.sample([*ODD, *["Items", "ITEMS"] * case_matters], size)
    kinds = [*["INT"] * 8, *KEY_TYPES]
    keys = {
        name: {column: random.choice(kinds) for column in random.sample(ODD, random.choice([0, 1, 1, 1, 1, 2]))}
        for name in names
    }
    parents = {name: key for name, key in keys.items() if key} | {"gone": {"id": "INT"}}
    statements = ["SET foreign_key_checks = 0"]
    for name, key in keys.items():
        free = iter(random.sample([each for each in ODD if each not in key], 12))
        columns, clauses, is_link = dict(key), [], random.random() < 0.3
        if key:
            clauses.append(f"{random.choice(['PRIMARY KEY', 'PRIMARY KEY', 'UNIQUE'])} ({listed(key)})")
        for parent in random.choices(list(parents), k=2 if is_link else random.randint(0, 3)):
            own = {next(free): kind for kind in parents[parent].values()}
            columns |= own
            target = f"{quote_name(parent)} ({listed(parents[parent])})"
            clauses += [f"UNIQUE ({listed(own)})"] * (random.random() < 0.15)
            constraint = f"CONSTRAINT c{random.getrandbits(40)}"
            clauses.append(f"{constraint} FOREIGN KEY ({listed(own)}) REFERENCES {target} {random.choice(ACTIONS)}")
        if not is_link:
            columns |= {next(free): random.choice(list(TYPES)) for _ in range(random.randint(1, 4))}
            columns |= dict.fromkeys(random.sample(SECRET_COLUMNS, random.randint(0, 2)), "VARCHAR(40)")
        definitions = [f"{quote_name(column)} {kind} NOT NULL" for column, kind in columns.items()]
        values = (TYPES.get(kind, f"'{SECRET}'") for kind in columns.values())
        statements.append(f"CREATE TABLE {quote_name(name)} ({', '.join([*definitions, *clauses])})")
        statements.append(f"INSERT INTO {quote_name(name)} VALUES ({', '.join(values)})")
    return [*statements, "CREATE VIEW seen AS SELECT 1 AS one", "CREATE TABLE plain (id INT PRIMARY KEY)"]


def listed(columns):
    return ", ".join(map(quote_name, columns))
