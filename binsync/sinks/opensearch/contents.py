"""What an index holds, read by the name that users search."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import orjson

from binsync.model.batch import STAMP, Address
from binsync.model.schema import TableName
from binsync.sinks.contents import MISSING, Contents, Mismatch, Page, document_mismatch
from binsync.sinks.opensearch.client import ERROR_STATUSES, PAGE, Json, SearchError
from binsync.sinks.opensearch.documents import address_json, address_of, stamp_start
from binsync.sinks.opensearch.indices import Indices
from binsync.sinks.protocol import OwnedByRule

# A reply is cut up as bytes: parsing would be slower, and would round its numbers.
ITEM_START, SOURCE_START = b'{"_index":"', b',"_source":'
TIMES = re.compile(rb',"(?:epoch|clock)":[0-9]+')
WITHOUT_SOURCE = {"_source": "false", "stored_fields": "_routing"}  # Else the reply would lack the routing.
NOT_THERE = ("index_not_found_exception", "routing_missing_exception")


class SearchContents(Contents):
    def __init__(self, indices: Indices, deployment: str, owned: OwnedByRule, other_rules: Iterable[str]) -> None:
        self.owners = [f"{deployment}/{rule}" for rule in {*owned, *other_rules}]
        self.indices, self.client, self.deployment, self.owned = indices, indices.client, deployment, owned
        self.sourceless = {
            name
            for owned_keys in owned.values()
            for name, definition in owned_keys.targets.items()
            if definition["mappings"].get("_source", {}) not in ({}, {"enabled": True})
        }

    def limits(self, rules: Collection[str]) -> list[str]:
        names = sorted({name for rule in rules for name in self.owned[rule].targets})
        return [
            *(f"the index `{name}` does not exist" for name in names if not self.indices.behind(name)),
            *(
                f"searches of `{name}` also find `{index}`, which no shard of this config keeps right"
                for name in names
                for index in self.client.identities([name])
                if self.indices.naming.is_abandoned(name, index)
            ),
            *(
                f"the index `{name}` has its own `_source` mapping, so only the presence of documents is compared"
                for name in names
                if name in self.sourceless
            ),
        ]

    def compare(self, target: str, expected: Mapping[Address, bytes]) -> dict[Address, Mismatch]:
        sources = self._get(target, list(expected), with_source=target not in self.sourceless)
        found = dict.fromkeys(expected.keys() - sources.keys(), MISSING)
        for address, source in sources.items():
            body = expected[address]
            if source and not same_but_for_times(body, source) and (mismatch := document_mismatch(body, source)):
                found[address] = mismatch
        return found

    def differing(self, target: str, expected: Mapping[Address, bytes]) -> Collection[Address]:
        sources = {} if target in self.sourceless else self._get(target, list(expected), with_source=True)
        return [at for at, body in expected.items() if not same_but_for_times(body, sources.get(at, b""))]

    def entries_of(self, rule: str, tables: Collection[TableName]) -> Iterator[Page]:
        """A stamp's table can't be searched for, so all of the rule's stamps are read."""
        query, field = {"term": {f"{STAMP}.owner": f"{self.deployment}/{rule}"}}, f"{STAMP}.table"
        for name, index, _ in self._searches(rule):
            for hits in self.client.scroll(index, {"query": query, "size": 2 * PAGE, "_source": [field]}):
                found = ((hit, hit.get("_source", {}).get(STAMP, {}).get("table")) for hit in hits)
                yield rule, name, [address_of(hit) for hit, table in found if not table or TableName(*table) in tables]

    def read(self, target: str, address: Address) -> bytes | None:
        return self._get(target, [address], with_source=True).get(address)

    def present(self, target: str, addresses: Sequence[Address]) -> list[Address]:
        return list(self._get(target, addresses, with_source=False))

    def entries(self, rules: Collection[str], sample: int | None) -> Iterator[Page]:
        for rule in rules:
            for name, index, query in self._searches(rule):
                chosen = query if sample is None else self._thinned(index, query, sample)
                for hits in self.client.scroll(index, {"query": chosen, "size": 5 * PAGE, "_source": False}):
                    yield rule, name, list(map(address_of, hits))

    def count(self, rule: str) -> int:
        return sum(self._count(index, query) for _, index, query in self._searches(rule))

    def _searches(self, rule: str) -> Iterator[tuple[str, str, Json]]:
        """For each of the rule's indices that exists: its name, our part of it, and the query for the entries."""
        nobodys = {"bool": {"must_not": {"terms": {f"{STAMP}.owner": self.owners}}}}
        query: Json = {"bool": {"should": [{"term": {f"{STAMP}.owner": f"{self.deployment}/{rule}"}}, nobodys]}}
        for name in self.owned[rule].targets:
            if self.client.identities([index := self._own_part(name)]):
                self.client.refresh(index)
                yield name, index, query

    def _count(self, index: str, query: Json) -> int:
        return int(self.client.call("POST", index, "_count", body={"query": query})["count"])

    def _own_part(self, name: str) -> str:
        """A shard that has no index behind the name gets one that doesn't exist."""
        naming = self.indices.naming
        if not naming.shard:
            return name
        return next((each for each in self.indices.behind(name) if naming.is_own(name, each)), naming.new(name))

    def _thinned(self, index: str, query: Json, sample: int) -> Json:
        count = self._count(index, query)
        if count <= sample:
            return query
        lot = {"random_score": {}, "boost_mode": "replace", "min_score": 1 - sample / count}
        return {"function_score": {"query": query, **lot}}

    def _get(self, index: str, addresses: Sequence[Address], with_source: bool) -> dict[Address, bytes]:
        """The documents that are there, each exactly as it was written."""
        addresses = list(filter(address_json, addresses))
        if not addresses:
            return {}
        reply = self._multi_get(self._own_part(index), addresses, with_source).removesuffix(b"]}")
        _, *items = reply.split(ITEM_START, 1 if len(addresses) == 1 else -1)
        if len(items) > len(addresses):  # A document holds the same bytes.
            middle = len(addresses) // 2
            return self._get(index, addresses[:middle], with_source) | self._get(index, addresses[middle:], with_source)
        found = {}
        for address, item in zip(addresses, items, strict=True):
            head, _, source = item.removesuffix(b",")[:-1].partition(SOURCE_START)
            about = orjson.loads(b"%b%b}" % (ITEM_START, head))
            if "error" in about and about["error"]["type"] not in NOT_THERE:
                raise SearchError(self.client.name, 0, f"can't read from `{index}`", about["error"]["type"])
            # A routing only picks the shard, which may hold this id under another routing.
            if about.get("found") and address_of(about) == address:
                found[address] = source
        return found

    def _multi_get(self, index: str, addresses: Sequence[Address], with_source: bool) -> bytes:
        body = b'{"docs":[{"_id":%b}]}' % b'},{"_id":'.join(map(address_json, addresses))
        status, reply = self.client.exchange("POST", (index, "_mget"), {} if with_source else WITHOUT_SOURCE, body)
        if status in ERROR_STATUSES:
            raise SearchError(self.client.name, status, f"can't read from `{index}`")
        return reply.encode(errors="surrogatepass")


def same_but_for_times(expected: bytes, found: bytes) -> bool:
    start = stamp_start(expected)
    return found.startswith(expected[:start]) and TIMES.sub(b"", found[start:]) == TIMES.sub(b"", expected[start:])
