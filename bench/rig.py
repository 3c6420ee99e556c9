"""The servers, each started on first use, and the outputs that the benchmarks write to them."""

import contextlib
import json
import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import orjson

from bench import bulk, workload
from bench.agent import Agent
from bench.debezium import Debezium, Jvm
from bench.report import progress
from bench.workload import LISTINGS, Tables
from binsync.errors import BinsyncError
from binsync.sandbox import MysqlServer, RedisServer, SearchServer

INDEX = "listings"
OUTPUTS = {
    "invalidate": {"sink": "redis", "invalidate": "page:{id}"},
    "mirror": {"sink": "redis", "string": "listing:{id}"},
    "index": {"sink": "opensearch", "index": INDEX},
    "hash": {"sink": "redis", "hash": "fields:{id}"},
    "set": {"sink": "redis", "set": "revision:{revision}", "member": "{id}"},
    "zset": {"sink": "redis", "zset": "revisions", "member": "{id}", "score": "revision"},
    "stream": {"sink": "redis", "stream": "changes", "maxlen": "999999999"},
}
HASHES_AT = """
local count = 0
for _, key in ipairs(KEYS) do count = count + (redis.call('HGET', key, 'revision') == ARGV[1] and 1 or 0) end
return count
"""
WARM_UP_ROUNDS = 20
WARM_UP_ROWS = 100_000
KEYS_AT_A_TIME = 5000
# Writing the logs isn't timed, and must leave the server no work to do during what is.
NO_DURABILITY = ("--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=OFF", "--table-open-cache-instances=1")


class Rig:
    def __init__(self, cleanup: contextlib.ExitStack, with_debezium: bool, scale: float) -> None:
        self.cleanup, self.with_debezium = cleanup, with_debezium
        self.warmth = min(1, scale)  # A small trial isn't worth a full warm-up.
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="binsync-bench-")))
        progress("starting MySQL and Redis")
        self.mysql = cleanup.enter_context(source_server("8.4"))
        self.redis = cleanup.enter_context(RedisServer())
        self._search: SearchServer | None = None
        self._jvm: Jvm | None = None

    @property
    def search(self) -> SearchServer:
        """Warmed by both sides, with documents like those to come, so that the JVM has less to compile later."""
        if not self._search:
            progress("starting and warming OpenSearch")
            self._search = self.cleanup.enter_context(SearchServer(heap="2g", quick_start=False))
            rounds = math.ceil(WARM_UP_ROUNDS * self.warmth)
            copies = [OUTPUTS["index"] | {"id": "{id}" + "x" * n} for n in range(rounds)]
            agent = self.configured("warm-up", {"samples": rule("samples") | {"to": copies}})
            agent.once()
            agent.call("resync")  # Replacing a document takes other code than adding one.
            bodies = bulk.bodies_of(self._search, INDEX, workload.SAMPLES) * rounds
            bulk.send(self._search, bulk.copy_of(self._search, INDEX, INDEX), bodies)
            self._empty_search()
        return self._search

    def connector(
        self, tables: Sequence[str], ssl_mode: str = "disabled", mysql: MysqlServer | None = None
    ) -> Debezium | None:
        if not self.with_debezium:
            return None
        if not self._jvm or self._jvm.process.poll() is not None:
            self._jvm = self.cleanup.enter_context(contextlib.closing(Jvm(self.folder)))
            self._warm(self._jvm)
        return Debezium(self._jvm, mysql or self.mysql, tables, ssl_mode)

    def follower(self, tables: Sequence[str]) -> Debezium | None:
        """A connector that will read what is logged from now on."""
        if debezium := self.connector(tables):
            debezium.save_position()
        return debezium

    def reset(self, tables: Tables | None = LISTINGS) -> None:
        workload.clear(self.mysql)
        if tables:
            tables.create(self.mysql)
        workload.start_file(self.mysql)
        self.empty_sinks()

    def empty_sinks(self) -> None:
        self.redis.client.flushall(asynchronous=True)  # Freeing millions of keys outlasts the timeout.
        self._empty_search()

    def agent(self, *outputs: str, table: str = "listings", **settings: object) -> Agent:
        return self.configured("-".join(outputs), {table: rule(table, *outputs) | settings})

    def configured(
        self,
        name: str,
        rules: Mapping[str, Any],
        source_url: str = "",
        redis_url: str = "",
        capture: str = "binlog",
        **other_sinks: object,
    ) -> Agent:
        sinks = {output["sink"] for each in rules.values() for output in each["to"]} - other_sinks.keys()
        config = {
            "name": name,
            "source": {"url": source_url or source(self.mysql), "capture": capture},
            "sinks": {
                sink: {sink: (redis_url or self.redis.url) if sink == "redis" else self.search.url} for sink in sinks
            }
            | other_sinks,
            "rules": rules,
        }
        file = self.folder / f"{name}.yaml"
        file.write_text(json.dumps(config))
        return Agent(file)

    def cache_pages(self, rows: int) -> None:
        for keys in key_batches("page", rows):
            self.redis.client.mset(dict.fromkeys(keys, "cached"))

    def confirm(self, output: str, rows: int, revision: int = 0, index: str = INDEX) -> None:
        """Fail unless the output reflects that revision of each row below `rows`."""
        redis = self.redis.client
        if output == "invalidate":
            arrived = rows - sum(redis.exists(*keys) for keys in key_batches("page", rows))
        elif output == "mirror":
            documents = (document for keys in key_batches("listing", rows) for document in redis.mget(keys))
            arrived = sum(orjson.loads(document)["revision"] == revision for document in documents if document)
        elif output == "hash":
            arrived = sum(redis.eval(HASHES_AT, len(keys), *keys, revision) for keys in key_batches("fields", rows))
        elif output == "set":
            arrived = redis.scard(f"revision:{revision}")
        elif output == "zset":
            arrived = redis.zcount("revisions", revision, revision)
        elif output == "stream":
            arrived = redis.xtrim("changes", maxlen=0, approximate=False)  # Which leaves it empty for the next load.
        else:
            arrived = self.search.client.count(index=index, q=f"revision:{revision} AND id:<{rows}")["count"]
        if arrived != rows:
            raise BinsyncError(f"{output}: {arrived:,} of {rows:,} rows arrived")

    def _warm(self, jvm: Jvm) -> None:
        tables = Tables(LISTINGS.columns, names=["warm_up"])
        tables.create(self.mysql)
        debezium, loads = Debezium(jvm, self.mysql, tables.names), tables.loads(round(WARM_UP_ROWS * self.warmth))
        debezium.save_position()
        for load in loads:
            load.write(self.mysql)
        debezium.warm_seconds([load.rows for load in loads])
        workload.start_file(self.mysql)

    def _empty_search(self) -> None:
        if self._search:
            self._search.client.indices.delete(index="*", expand_wildcards="all")


@contextlib.contextmanager
def source_server(version: str) -> Iterator[MysqlServer]:
    with MysqlServer(version, NO_DURABILITY, buffer_pool="2G", thrifty=False) as mysql:
        if not mysql.mariadb:
            mysql.sql("ALTER INSTANCE DISABLE INNODB REDO_LOG")
        workload.create(mysql)
        yield mysql


def source(mysql: MysqlServer, ssl_mode: str = "disabled") -> str:
    return f"{mysql.url(workload.DATABASE)}?ssl-mode={ssl_mode}"


def rule(table: str, *outputs: str) -> dict[str, object]:
    return {"table": table, "fields": "*", "to": [OUTPUTS[output] for output in outputs]}


def key_batches(prefix: str, rows: int) -> Iterator[list[str]]:
    for first in range(0, rows, KEYS_AT_A_TIME):
        yield [f"{prefix}:{id}" for id in range(rows)[first : first + KEYS_AT_A_TIME]]
