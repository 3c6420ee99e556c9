"""How the key of each set was last spelled, in a hash for each rule: from a key's folded form to the key."""

import itertools
from collections.abc import Callable, Mapping

from binsync.model.forms import encoded
from binsync.sinks.redis.client import Client, Script

PAGE = 1000
# The HDEL lets it into a full server, where an error would stop invalidation too.
NOTE = Script("redis.call('HDEL', KEYS[1], '') redis.call('HSET', KEYS[1], unpack(ARGV))")


class Spellings:
    """`client` reaches any key, and `owner` gives the server that has one."""

    def __init__(self, prefix: str, client: Client, owner: Callable[[str], Client]) -> None:
        self.prefix, self.client, self.owner = prefix, client, owner
        self.cursors: dict[str, bytes] = {}
        self.latest: dict[str, set[bytes]] = {}  # Their sets may be in a batch that is still on its way.

    def note(self, rule: str, keys: Mapping[str, str]) -> list[str]:
        name, noted = self.prefix + rule, self.client.call("HMGET", self.prefix + rule, *keys)
        news = {form: key for (form, key), was in zip(keys.items(), noted, strict=True) if was != encoded(key)}
        if news:
            self._prune(rule, 2 * len(news))
        pairs = itertools.chain(*news.items())
        while page := list(itertools.islice(pairs, 2 * PAGE)):
            self.owner(name).run(NOTE, [name], *page)
        self.latest[rule] = set(map(encoded, news.values()))
        return [keys[form] for form, was in zip(keys, noted, strict=True) if was is not None and form in news]

    def forget(self, rule: str) -> None:
        self.client.call("UNLINK", self.prefix + rule)

    def _prune(self, rule: str, count: int) -> None:
        """Looking at two for each that is added keeps the hash near the number of sets that exist."""
        self.cursors[rule], pairs = self.client.call(
            "HSCAN", self.prefix + rule, self.cursors.get(rule, 0), "COUNT", count
        )
        by_owner: dict[Client, dict[bytes, bytes]] = {}
        for form, key in zip(pairs[::2], pairs[1::2], strict=True):
            if key not in self.latest.get(rule, ()):
                by_owner.setdefault(self.owner(key.decode()), {})[form] = key
        for owner, keys in by_owner.items():
            exist = owner.call_all([("EXISTS", key) for key in keys.values()])
            if gone := [form for form, exists in zip(keys, exist, strict=True) if not exists]:
                self.client.call("HDEL", self.prefix + rule, *gone)
