"""Documents without our stamp, which a sweep removes, unless they were written after its reconcile began.

Such a one may have replaced the copy of a row; and under a steady writer, a sweep that chased them would never end.
"""

import orjson

from binsync.sinks.opensearch.client import Client, Json


class Strangers:
    """`place` is what the job remembers for it: the last `_seq_no` of each shard, when an index was first marked."""

    def __init__(self, client: Client, place: str) -> None:
        self.client = client
        self.marks: dict[str, list[int]] = orjson.loads(place or "{}")

    def place(self) -> str:
        return orjson.dumps(self.marks).decode()

    def mark(self, index: str) -> list[int]:
        if index not in self.marks:
            self.client.refresh(index)
            count = int(self.client.settings([index], "index.number_of_shards")[index]["index.number_of_shards"])
            body = {"size": 1, "_source": False, "sort": [{"_seq_no": "desc"}]}
            last = (self.client.search(index, body, shard) for shard in range(count))
            self.marks[index] = [hits[0]["sort"][0] if hits else -1 for hits in last]
        return self.marks[index]

    def find(self, index: str, ours: Json, request: Json) -> list[Json]:
        """Some of them."""
        for shard, mark in enumerate(self.mark(index)):
            query = {"bool": {"filter": {"range": {"_seq_no": {"lte": mark}}}, "must_not": ours}}
            if hits := self.client.search(index, request | {"query": query}, shard):
                return hits
        return []
