"""The aliases that a leader writes through, which nobody else knows. Removing one voids every request that names it.

A takeover removes the former leader's. A leader replaces its own after a request whose outcome it never learnt,
because a proxy may deliver that at any time, and the server forgets a delete after a minute.
"""

import hashlib
import secrets
import threading
from collections.abc import Callable

from binsync.sinks.opensearch.client import Client, Json, SearchError

WRITER = "binsync-writer-"


class WriteAliases:
    def __init__(self, client: Client, lane: str, confirm_lead: Callable[[], None]) -> None:
        self.client, self.confirm_lead = client, confirm_lead
        self.prefix = f"{WRITER}{digest(lane)}-"
        self.current: dict[str, str] = {}  # By index.
        self.doubted: dict[str, str] = {}  # Likewise: those that a request may still be on its way to.
        self.lock = threading.Lock()

    def fence(self, index: str) -> None:
        if index in self.current:
            return
        former, alias = [each for each in aliases_of(self.client, index) if each.startswith(self.prefix)], self._new()
        self._change(*(removal(index, each) for each in former), addition(index, alias))
        self.current[index] = alias

    def doubt(self, index: str, alias: str) -> None:
        with self.lock:
            if alias == self.current[index]:
                self.doubted[index] = alias

    def retire_doubted(self) -> None:
        """For one thread at a time. Others may be writing, so there is an alias to use throughout."""
        for index, old in self.doubted.copy().items():
            self._change(addition(index, new := self._new()))
            # Or a former leader would let itself back in. One that takes over after this finds the new alias.
            self.confirm_lead()
            with self.lock:
                self.current[index] = new
                del self.doubted[index]
            self._change(removal(index, old))

    def _new(self) -> str:
        return self.prefix + secrets.token_hex(8)

    def _change(self, *actions: Json) -> None:
        if not self.client.call("POST", "_aliases", body={"actions": actions})["acknowledged"]:
            raise SearchError(self.client.name, 0, "a node has yet to confirm a change of aliases")


def addition(index: str, alias: str) -> Json:
    return {"add": {"index": index, "alias": alias, "is_hidden": True}}


def removal(index: str, alias: str) -> Json:
    return {"remove": {"index": index, "alias": alias}}


def aliases_of(client: Client, index: str) -> Json:
    (entry,) = client.call("GET", index, "_alias").values()
    return dict(entry["aliases"])


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
