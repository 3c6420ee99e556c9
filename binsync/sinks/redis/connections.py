"""Connections to one Redis server or Sentinel."""

import contextlib
import os
import socket
import ssl
import time
from collections import deque
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from binsync.net.addresses import Tls
from binsync.net.tls import tls_context
from binsync.sinks.redis.address import Node, RedisAddress

TRUSTED_SECONDS = 0.1  # No server closes a connection for so short a silence.


class TlsConnection(redis.SSLConnection):
    """redis-py takes no context, and its own trusts every public CA beside a private one."""

    def __init__(self, tls: Tls, **options: Any) -> None:
        self.tls = tls
        super().__init__(**options)

    def _wrap_socket_with_ssl(self, sock: socket.socket) -> ssl.SSLSocket:
        return tls_context(self.tls).wrap_socket(sock, server_hostname=self.host)


class Pool(redis.ConnectionPool):
    """Lending and testing a connection takes redis-py longer than a delete takes Redis.

    So one that has just answered is kept at hand, and `borrow` gives it out again untested.
    """

    def __init__(self, **options: Any) -> None:
        self.at_hand: deque[tuple[Any, float]] = deque()  # Each with the time until which it is trusted.
        super().__init__(**options)

    def borrow(self) -> Any:
        """`keep` it once all its replies are read, or else `release` it."""
        try:
            connection, trusted_until = self.at_hand.pop()
        except IndexError:
            return self.get_connection()
        if time.monotonic() < trusted_until and connection.pid == os.getpid():
            return connection
        self.release(connection)
        return self.borrow()

    def keep(self, connection: Any) -> None:
        self.at_hand.append((connection, time.monotonic() + TRUSTED_SECONDS))

    def disconnect(self, inuse_connections: bool = True) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self.release(self.at_hand.pop()[0])
        super().disconnect(inuse_connections)


def connection_pool(address: RedisAddress, node: Node, **overrides: Any) -> Pool:
    # The query holds our names for the TLS options.
    options = redis.connection.parse_url(address.url_of(node).partition("?")[0])  # type: ignore[no-untyped-call]
    if address.tls:
        options |= {"connection_class": TlsConnection, "tls": address.tls}
    # A command whose reply was lost may have run, and a reconnect may reach another server: never retry here.
    return Pool(**options | overrides, retry=Retry(NoBackoff(), 0), protocol=2)
