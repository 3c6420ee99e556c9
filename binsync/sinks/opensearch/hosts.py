"""The order in which a client tries the hosts of one cluster. It stays with a host until that one fails."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import opensearchpy
from opensearchpy import Connection

from binsync.sinks.opensearch.address import Host

# A lane opens its sink anew after each outage, and should not begin with the host that caused it.
failed_at: dict[Host, float] = {}


class Hosts:
    """Owns opensearch-py's pool. Its Transport sends nothing, since that would repeat a write whose reply was lost."""

    def __init__(self, hosts: Sequence[Host], **options: Any) -> None:
        ordered = sorted(hosts, key=lambda host: failed_at.get(host, 0))
        places = [{"host": host.name, "port": host.port} for host in ordered]
        self.pool = opensearchpy.Transport(places, randomize_hosts=False, **options).connection_pool
        self.by_connection: dict[Any, Host] = dict(zip(self.pool.connections, ordered, strict=True))
        self.answering: set[Connection] = set()

    def in_turn(self) -> Iterator[Connection]:
        """Each host once: the live ones, and then those that the pool has set aside."""
        untried = set(self.by_connection)
        while untried:
            if connection := next((each for each in self.pool.connections[:] if each in untried), None):
                untried.remove(connection)
                yield connection
            else:
                self.pool.resurrect(force=True)

    def is_in_doubt(self, connection: Connection) -> bool:
        """Whether to ask for a sign of life first. With one host, the answer would change nothing."""
        return len(self.by_connection) > 1 and connection not in self.answering

    def mark_live(self, connection: Connection) -> None:
        self.answering.add(connection)
        self.pool.mark_live(connection)

    def mark_dead(self, connection: Connection) -> None:
        self.answering.discard(connection)
        self.pool.mark_dead(connection)
        failed_at[self.by_connection[connection]] = time.monotonic()

    def close(self) -> None:
        for connection in self.by_connection:  # The pool would close only the live ones.
            connection.close()
