"""Documents without our stamp, which a sweep removes, unless they were written after its reconcile began.

Such a one may have replaced the copy of a row; and under a steady writer, a sweep that chased them would never end.
"""

import orjson

from binsync.model.checkpoint import Reconcile
from binsync.sinks.opensearch.client import Client, Json


def marks(client: Client, job: Reconcile, index: str) -> list[int]:
    """The last `_seq_no` of each shard when this was first asked, which the job remembers."""
    known: dict[str, list[int]] = orjson.loads(job.scan or "{}")
    if index not in known:
        client.refresh(index)
        count = int(client.settings([index], "index.number_of_shards")[index]["index.number_of_shards"])
        body = {"size": 1, "_source": False, "sort": [{"_seq_no": "desc"}]}
        last = (client.search(index, body, shard) for shard in range(count))
        known[index] = [hits[0]["sort"][0] if hits else -1 for hits in last]
        job.scan = orjson.dumps(known).decode()
    return known[index]


def find(client: Client, job: Reconcile, index: str, ours: Json, request: Json) -> list[Json]:
    """Some of them."""
    for shard, mark in enumerate(marks(client, job, index)):
        query = {"bool": {"filter": {"range": {"_seq_no": {"lte": mark}}}, "must_not": ours}}
        if hits := client.search(index, request | {"query": query}, shard):
            return hits
    return []
