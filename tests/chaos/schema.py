"""The tables, and the rules that binsync is given.

A reconcile repairs whatever the stream got wrong, and so hides it. `items`, `ledger` and `tickets` therefore get
no DDL, cascade or minimal image.
"""

from tests.engine.oracle import numbers

DATABASE = "shop"
GROUPS = ("sentinel", "cluster")
SINKS = ("cache", "search", *GROUPS)
COUNTERS = range(1, 9)
AUTHORS, PARTITIONS = 40, 4


def new_tenant(number):
    name = f"tenant_{number:05}"
    return f"""CREATE DATABASE {name}; CREATE TABLE {name}.plans (id INT PRIMARY KEY, seats INT);
        INSERT INTO {name}.plans SELECT n, 0 FROM {numbers(20)}"""


def tenants(cursor):
    """Oldest first."""
    cursor.execute("SELECT table_schema FROM information_schema.tables WHERE table_name = 'plans' ORDER BY 1")
    return [name for (name,) in cursor.fetchall()]


TABLES = f"""
    CREATE TABLE counters (id INT PRIMARY KEY, n INT NOT NULL DEFAULT 0, era INT NOT NULL DEFAULT 0);
    INSERT INTO counters (id) VALUES {", ".join(f"({key})" for key in COUNTERS)};
    CREATE TABLE items (
        id INT PRIMARY KEY, slug VARCHAR(20) NOT NULL UNIQUE, price DECIMAL(8, 2), status VARCHAR(10), padding TEXT,
        shelf INT, color INT, KEY (shelf, color)
    );
    CREATE TABLE tickets (id INT PRIMARY KEY, n INT NOT NULL, era INT NOT NULL);
    INSERT INTO tickets VALUES (1, 0, 0);
    CREATE TABLE ledger (id INT PRIMARY KEY, amount INT);
    CREATE TABLE notes (id INT PRIMARY KEY, body VARCHAR(40));
    CREATE TABLE brands (id INT PRIMARY KEY);
    CREATE TABLE parts (
        id INT PRIMARY KEY, brand INT, weight INT,
        FOREIGN KEY (brand) REFERENCES brands (id) ON DELETE CASCADE ON UPDATE CASCADE
    );
    CREATE TABLE bolts (
        id INT PRIMARY KEY, part INT, FOREIGN KEY (part) REFERENCES parts (id) ON DELETE SET NULL ON UPDATE CASCADE
    );
    CREATE TABLE tags (id INT PRIMARY KEY, name VARCHAR(20));
    CREATE TABLE part_tags (
        part INT, tag INT, PRIMARY KEY (part, tag),
        FOREIGN KEY (part) REFERENCES parts (id) ON DELETE CASCADE ON UPDATE CASCADE,
        FOREIGN KEY (tag) REFERENCES tags (id) ON DELETE CASCADE
    );
    CREATE TABLE authors (id INT PRIMARY KEY);
    CREATE TABLE books (
        id INT PRIMARY KEY, author INT, title VARCHAR(70),
        FOREIGN KEY (author) REFERENCES authors (id) ON DELETE CASCADE ON UPDATE CASCADE
    );
    CREATE TABLE reviews (
        id INT PRIMARY KEY, book INT, stars INT, FOREIGN KEY (book) REFERENCES books (id) ON DELETE SET NULL
    );
    INSERT INTO authors SELECT n FROM {numbers(AUTHORS)};
    INSERT INTO books SELECT n, (n + 4) DIV 5, 'first' FROM {numbers(5 * AUTHORS)};
    INSERT INTO reviews SELECT id, id, 0 FROM books;
    CREATE TABLE visits (id INT PRIMARY KEY, n INT) PARTITION BY LIST (id MOD {PARTITIONS}) (
        {", ".join(f"PARTITION p{part} VALUES IN ({part})" for part in range(PARTITIONS))}
    );
    INSERT INTO visits SELECT n, 0 FROM {numbers(20 * PARTITIONS)};
    CREATE TABLE prices (id INT PRIMARY KEY, amount DECIMAL(9, 2));
    INSERT INTO prices SELECT n, n + 0.06 * (n % 2) FROM {numbers(40)};
    CREATE DATABASE elsewhere; CREATE TABLE elsewhere.checksums (n INT); INSERT INTO elsewhere.checksums VALUES (0);
    {"; ".join(map(new_tenant, range(3)))}
"""


def mirrored(table, name=None, also=(), **options):
    name = name or table
    strings = [{"sink": sink, "string": f"{name}:{{id}}"} for sink in ("cache", *also)]
    return {"table": table, "fields": "*", "to": [{"sink": "search", "index": name}, *strings]} | options


def cached(table, *templates, also=()):
    return {"table": table, "to": [{"sink": sink, "invalidate": list(templates)} for sink in ("cache", *also)]}


def planted(table, *fields):
    rule = mirrored(table, fields=["id", *fields])
    return rule | {"to": [*rule["to"], {"sink": "cache", "invalidate": f"planted-{table}:{{id}}"}]}


RULES = {
    "books": planted("books", "author", "title"),
    "reviews": planted("reviews", "book", "stars"),
    "visits": planted("visits", "n"),
    "prices": planted("prices", "amount"),
    "plans": {
        "table": "tenant_*.plans",
        "fields": ["id", "seats"],
        "to": [
            {"sink": "cache", "string": "plans:{_db}:{id}"},
            {"sink": "cache", "invalidate": "planted-plans:{_db}:{id}"},
        ],
    },
    "counters": mirrored("counters", also=GROUPS),
    "items": mirrored(
        "items", also=GROUPS, where="status <> 'draft'", fields=["id", "slug", "price", "UPPER(status) AS state"]
    ),
    "ledger": mirrored("ledger"),
    "notes": mirrored("notes"),
    "parts": mirrored("parts"),
    "bolts": mirrored("bolts", where="part IS NOT NULL"),
    "accounts": mirrored(
        "items",
        "accounts",
        also=GROUPS,
        fields=["id", "price"],
        include={"amount": {"one": "ledger", "join": {"id": "id"}, "value": "amount"}},
    ),
    "kits": mirrored(
        "parts",
        "kits",
        fields=["id"],
        include={
            "bolts": {"many": "bolts", "value": "id"},
            "tags": {"many": "tags", "through": "part_tags", "value": "name"},
            "brand": {"one": "brands", "value": "id"},
        },
    ),
    "ledger-pages": cached("items", "ledger-page:{slug}")
    | {"include": {"entry": {"one": "ledger", "join": {"id": "id"}}}},
    "item-pages": cached("items", "item-page:{id}", "slug-page:{slug}", also=GROUPS),
    "note-pages": cached("notes", "note-page:{id}"),
    "part-pages": cached("parts", "part-page:{id}"),
    "item-views": cached("items", "item-view:{id}:*"),
    "item-versions": {"table": "items", "to": [{"sink": "cache", "bump": "item-generation:{id}"}]},
    "item-hashes": {
        "table": "items",
        "fields": ["id", "slug", "price", "status"],
        "to": [{"sink": "cache", "hash": "item-hash:{id}"}],
    },
    "shelves": {
        "table": "items",
        "where": "status <> 'draft'",
        "to": [
            {"sink": "cache", "set": "colors:{shelf}", "member": "{color}"},
            {"sink": "cache", "zset": "dearest:{shelf}", "member": "{color}", "score": "price"},
        ],
    },
    "tickets": {"table": "tickets", "fields": ["n", "era"], "to": [{"sink": "cache", "stream": "tickets"}]},
}
