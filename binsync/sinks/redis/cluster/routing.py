"""Commands without a fence, such as those of `verify`, as if the Cluster were one server."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from binsync.sinks.redis.client import Argument, Client, Redirected, Script
from binsync.sinks.redis.cluster.topology import Topology
from binsync.sinks.redis.structures import READ

Entry = tuple[Any, ...]


class RoutedClient(Client):
    def __init__(self, topology: Topology) -> None:
        self.topology, self.name = topology, topology.name

    def call(self, *arguments: Argument) -> Any:
        return self._persist(lambda: self._route(*arguments))

    def run(self, script: Script, keys: list[str], *arguments: Argument) -> Any:
        assert script is READ
        return self._persist(lambda: self._read(arguments))

    def _read(self, arguments: Sequence[Any]) -> list[Any]:
        """Each entry has three arguments, of which the first is its key."""

        def read(client: Client, share: list[Entry]) -> Any:
            found: list[Any] = []
            while len(found) < len(share):  # The script stops at its budget.
                found += client.run(READ, [], *chain.from_iterable(share[len(found) :]))
            return found

        return self._gather([tuple(arguments[at : at + 3]) for at in range(0, len(arguments), 3)], read)

    def _gather(self, entries: list[Entry], ask: Callable[[Client, list[Entry]], list[Any]]) -> list[Any]:
        """One reply for each entry, from the owner of its key."""
        shares: dict[Client, list[Entry]] = {}
        for entry in entries:
            shares.setdefault(self.topology.layout.client_for(entry[0]), []).append(entry)
        replies: dict[Entry, Any] = {}
        for client, share in shares.items():
            replies.update(zip(share, ask(client, share), strict=True))
        return [replies[entry] for entry in entries]

    def _persist(self, action: Callable[[], Any]) -> Any:
        def attempt() -> Any:
            try:
                return action()
            except Redirected:
                self.topology.refresh()
                raise

        return self.topology.persist(attempt)

    def _route(self, command: Argument, *arguments: Any) -> Any:
        if command == "SCAN":
            return self._scan(int(arguments[0]), *arguments[1:])
        if command not in ("MGET", "EXISTS", "UNLINK"):
            return self.topology.layout.client_for(arguments[0]).call(command, *arguments)
        entries = [(key,) for key in arguments]
        replies = self._gather(entries, lambda client, share: client.call_all([(command, *each) for each in share]))
        return [reply[0] for reply in replies] if command == "MGET" else sum(replies)

    def _scan(self, cursor: int, *options: Argument) -> tuple[bytes, list[bytes]]:
        """The cursor holds a primary's number, and that primary's own cursor."""
        owners = self.topology.layout.owners
        own, number = divmod(cursor, len(owners))
        following, keys = owners[number].client.call("SCAN", own, *options)
        cursor = int(following) * len(owners) + number if int(following) else (number + 1) % len(owners)
        return b"%d" % cursor, keys

    def close(self) -> None:
        self.topology.close()
