"""format1/rules.json is what the release of that format stored for these rules. It must never be edited."""

import json
from pathlib import Path

import pytest

from tests.agent import documents, rows_read
from tests.conftest import Database
from tests.engine.oracle import MYSQL, cache, only_on

STORED = Path(__file__).parent / "format1"
SCHEMA = """
    CREATE TABLE brands (id INT PRIMARY KEY, Name VARCHAR(20)); INSERT INTO brands VALUES (1, 'Acme');
    CREATE TABLE products (
        id INT PRIMARY KEY, slug VARCHAR(20) UNIQUE, shelf VARCHAR(9), price DECIMAL(19, 4), ref DECIMAL(20, 0),
        brand INT, FOREIGN KEY (brand) REFERENCES brands (id) ON DELETE CASCADE);
    INSERT INTO products VALUES (1, 'cup', 'A', 2, 7, 1), (2, 'mug', 'B', 3, 8, 1);
    CREATE TABLE log_1 (id INT PRIMARY KEY); CREATE TABLE log_2 LIKE log_1
"""
RULES = {
    "products": {
        "table": "products",
        "where": "price > 0",
        "fields": ["id", "price", "ref", "price > 2 AS dear"],
        "include": {"maker": {"one": "brands", "fields": ["name"]}},
        "to": [{"sink": "search", "index": "products"}, {"sink": "cache", "invalidate": "page:{slug}"}],
    },
    "shouted": {"table": "products", "fields": ["ID", "Slug"], "to": [{"sink": "cache", "string": "p:{id}"}]},
    "structures": {
        "table": "products",
        "fields": "*",
        "to": [
            {"sink": "cache", "hash": "h:{id}", "ttl": 3600},
            {"sink": "cache", "set": "shelf:{shelf}", "member": "{id}"},
            {"sink": "cache", "zset": "prices", "member": "{id}", "score": "price"},
            {"sink": "cache", "bump": "n:{brand}", "when_changed": ["price"]},
            {"sink": "cache", "stream": "feed"},
        ],
    },
    "logs": {"table": "log_*", "fields": "*", "to": [{"sink": "search", "index": "logs", "id": "{id}"}]},
}
REDIS_STATE, SEARCH_STATE = "binsync:shop:cache:state", {"index": "binsync-shop-state", "id": "shop/search"}


@pytest.fixture
def db(mysql):
    mysql.sql("CREATE DATABASE released")
    yield Database(mysql, "released")
    mysql.sql("DROP DATABASE released")


def as_released(checkpoint, lane):
    members = json.loads((STORED / "checkpoint.json").read_text()).keys()
    rules = json.loads((STORED / "rules.json").read_text())[lane]
    return json.dumps(
        {name: value for name, value in json.loads(checkpoint).items() if name in members} | {"rules": rules}
    )


def test_released_state_resumes_with_no_copy_no_wipe_and_the_same_fields(db, agent, opensearch, redis_server):
    only_on(db, *MYSQL)
    db.sql(SCHEMA)
    agent.configure(RULES).once()
    redis, search = redis_server.client, opensearch.client
    redis.hset(REDIS_STATE, "checkpoint", as_released(redis.hget(REDIS_STATE, "checkpoint"), "cache"))
    state = search.get(**SEARCH_STATE)["_source"]
    search.index(**SEARCH_STATE, body=state | {"checkpoint": as_released(state["checkpoint"], "search")})
    cache(redis_server, "page:cup", "page:mug")
    copies, before = len(agent.events("reconciling")), rows_read(db)

    for _ in range(2):
        agent.once()
    assert rows_read(db) == before
    db.sql("UPDATE products SET slug = 'jug', price = 4 WHERE id = 1")
    agent.once()
    assert len(agent.events("reconciling")) == copies
    assert redis.keys("page:*") == [b"page:mug"]
    assert json.loads(redis.get("p:1")) == {"id": 1, "slug": "jug"}
    assert documents(opensearch, "products")["1"]["maker"] == {"Name": "Acme"}
