"""One small table and its rules, for tests that are about something else."""

from pathlib import Path

from tests.agent import Agent, documents, keys
from tests.engine.oracle import numbers
from tests.faults import eventually

INDEX, STRING = {"sink": "search", "index": "t"}, {"sink": "cache", "string": "t:{id}"}
PAGES = {"sink": "cache", "invalidate": "page:{id}"}
# A transform that holds its lane up at the row whose id is in the file "gate".
GATED = """
import pathlib
from binsync.errors import Retry

def shape(document):
    if (gate := pathlib.Path(__file__).with_name("gate")).exists() and gate.read_text() == str(document["id"]):
        raise Retry
    return document
"""


def fill(db, rows=3, table="t"):
    values = ", ".join(f"({id}, 'first')" for id in range(1, rows + 1))
    db.sql(f"CREATE TABLE {table} (id INT PRIMARY KEY, v VARCHAR(1000)); INSERT INTO {table} VALUES {values}")


def rule(*outputs, table="t", **options):
    return {"table": table, "fields": "*", "to": list(outputs), **options}


def truth(db, prefix="", table="t"):
    return {f"{prefix}{id}": {"id": id, "v": v} for id, v in db.sql(f"SELECT id, v FROM {table}")}


def assert_index_is_right(db, opensearch):
    assert documents(opensearch, "t") == truth(db)


def assert_keys_are_right(db, redis_server):
    assert keys(redis_server) == truth(db, "t:")


def await_warning(agent, lane, words):
    eventually(lambda: any(each["lane"] == lane and words in each["cause"] for each in agent.events("waiting")))


def lane_pids(process):
    return [int(pid) for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()]


def indices(opensearch, pattern="*"):
    return sorted(opensearch.client.indices.get(index=pattern, expand_wildcards="all"))


def fill_many(db, rows, table="t"):
    db.sql(f"CREATE TABLE {table} (id INT PRIMARY KEY, v VARCHAR(100))")
    db.sql(f"INSERT INTO {table} SELECT n, 'first' FROM {numbers(rows)}")


def count(opensearch, index="t"):
    opensearch.client.indices.refresh(index=index)
    return opensearch.client.count(index=index)["count"]


def write_module(agent, name, source):
    (agent.file.parent / f"{name}.py").write_text(source)


def neighbour(agent, name, source=None):
    """Another config, on the same servers."""
    folder = agent.file.parent / f"neighbour-{len(list(agent.file.parent.iterdir()))}"
    folder.mkdir()
    other = Agent(folder, name, source or agent.source, agent.sinks)
    other.processes = agent.processes
    return other
