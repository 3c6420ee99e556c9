"""What Redis holds under the keys that mirror rows."""

import itertools
import random
from collections.abc import Collection, Iterator, Mapping, Sequence

from binsync.model.batch import KEYSPACE, Address
from binsync.model.forms import DOCUMENT, MEMBER_PREFIXES, decoded, encoded, unpack
from binsync.sinks.contents import MISSING, Contents, Mismatch, Page, document_mismatch
from binsync.sinks.protocol import OwnedByRule
from binsync.sinks.redis import keyspace, structures
from binsync.sinks.redis.client import Client

KEYS_COUNTED, MEMBERS_COUNTED = 20_000, 200_000  # The members are of one page of keys.


class RedisContents(Contents):
    """`spared` gives the keys of paused rules, which keep their data."""

    def __init__(self, client: Client, primaries: Sequence[Client], owned: OwnedByRule, spared: Sequence[str]) -> None:
        self.client, self.primaries = client, primaries
        self.owned, self.is_spared = owned, keyspace.matcher(spared)

    def compare(self, target: str, expected: Mapping[Address, bytes]) -> dict[Address, Mismatch]:
        if min(expected.values()) < DOCUMENT:
            formed = {address: body for address, body in expected.items() if body < DOCUMENT}
            plain = {key: body for key, body in expected.items() if key not in formed}
            return structures.compare(self.client, formed) | (self.compare(target, plain) if plain else {})
        values = self.client.call("MGET", *expected)
        if values == [*expected.values()]:
            return {}
        differing = {key: value for (key, body), value in zip(expected.items(), values, strict=True) if value != body}
        # MGET gives nothing for a key of another type, as for one that is absent.
        types = self._types([key for key, value in differing.items() if value is None])
        found = {}
        for key, value in differing.items():
            if value is None:
                kind = types.get(key, "string")
                found[key] = MISSING if kind == "string" else Mismatch("stale", note=f"it is a {kind}, not a string")
            elif mismatch := document_mismatch(expected[key], value):
                found[key] = mismatch
        return found

    def differing(self, target: str, expected: Mapping[Address, bytes]) -> Collection[Address]:
        """To `compare`, a key with a `ttl` may be missing."""
        expiring = [
            key for key, body in expected.items() if body < DOCUMENT and (form := unpack(body)[0]) and form.amount
        ]
        return {*self.compare(target, expected), *set(expiring).difference(self.present(target, expiring))}

    def read(self, target: str, address: Address) -> bytes | None:
        return structures.shown(address, *next(structures.read(self.client, [address])))

    def present(self, target: str, addresses: Sequence[Address]) -> list[Address]:
        if members := [address for address in addresses if address.startswith(MEMBER_PREFIXES)]:
            found = zip(members, structures.read(self.client, members), strict=True)
            keys = [address for address in addresses if not address.startswith(MEMBER_PREFIXES)]
            return [address for address, (_, held) in found if held is not None] + self.present(target, keys)
        # Halving takes one command where all of the keys exist, or none.
        count = self.client.call("EXISTS", *map(encoded, addresses)) if addresses else 0
        if count in (0, len(addresses)):
            return list(addresses[:count])
        middle = len(addresses) // 2
        return self.present(target, addresses[:middle]) + self.present(target, addresses[middle:])

    def entries(self, rules: Collection[str], sample: int | None) -> Iterator[Page]:
        if sample is None:
            yield from self._pages(rules, keyspace.scan(self.client, self._patterns(rules)))
            return
        for rule in rules:
            # A small keyspace is soon through; the second scan then finds what lay before the random start.
            keys = itertools.chain(self._from_anywhere(rule), keyspace.scan(self.client, self._patterns([rule])))
            yield from self._pages([rule], first_distinct(keys, sample), sample)

    def count(self, rule: str) -> int:
        total = 0.0
        for primary in self.primaries:
            keys, scale = keyspace.sample(primary, self._patterns([rule]), KEYS_COUNTED)
            total += scale * sum(len(page) for _, _, page in self._pages([rule], iter(keys), MEMBERS_COUNTED))
        return round(total)

    def _types(self, keys: Sequence[str]) -> dict[str, str]:
        types = ((key, self.client.call("TYPE", key).decode()) for key in self.present(KEYSPACE, keys))
        return {key: kind for key, kind in types if kind != "none"}

    def _patterns(self, rules: Collection[str]) -> list[str]:
        return [pattern for rule in rules for pattern in self.owned[rule].mirrored]

    def _from_anywhere(self, rule: str) -> Iterator[bytes]:
        """SCAN goes in the order of hashes. A made-up cursor loses its promise of completeness, and nothing else."""
        patterns, cursor = self._patterns([rule]), str(random.randrange(1, 1 << 32))
        while cursor != "0":
            cursor, keys = keyspace.scan_page(self.client, cursor, keyspace.glob_for(patterns))
            yield from filter(keyspace.matcher(patterns), keys)

    def _pages(self, rules: Collection[str], keys: Iterator[bytes], most: int | None = None) -> Iterator[Page]:
        owners = {rule: keyspace.matcher(self._patterns([rule])) for rule in rules}
        keys = itertools.filterfalse(self.is_spared, keys)
        while page := list(itertools.islice(keys, keyspace.PAGE)):
            kinds = keyspace.collections(page, self.owned)
            for rule, owns in owners.items():
                listed = (structures.entries_in(self.client, key, kinds.get(key)) for key in filter(owns, page))
                found: Iterator[str] = (
                    itertools.chain.from_iterable(listed) if kinds else map(decoded, filter(owns, page))
                )
                if kinds and most:  # From all of the sets, and not only from the first.
                    some = list(itertools.islice(found, MEMBERS_COUNTED))
                    found = iter(random.sample(some, min(most, len(some))))
                entries = itertools.islice(found, most)
                while own := list(itertools.islice(entries, keyspace.PAGE)):
                    yield rule, KEYSPACE, own


def first_distinct(keys: Iterator[bytes], count: int) -> Iterator[bytes]:
    seen: set[int] = set()
    for key in keys:
        if hash(key) not in seen:
            seen.add(hash(key))
            yield key
        if len(seen) == count:
            return
