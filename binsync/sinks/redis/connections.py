"""Connections to one Redis server or Sentinel."""

import socket
import ssl
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from binsync.net.addresses import Tls
from binsync.net.tls import tls_context
from binsync.sinks.redis.address import Node, RedisAddress


class TlsConnection(redis.SSLConnection):
    """redis-py takes no context, and its own trusts every public CA beside a private one."""

    def __init__(self, tls: Tls, **options: Any) -> None:
        self.tls = tls
        super().__init__(**options)

    def _wrap_socket_with_ssl(self, sock: socket.socket) -> ssl.SSLSocket:
        return tls_context(self.tls).wrap_socket(sock, server_hostname=self.host)


def connection_pool(address: RedisAddress, node: Node, **overrides: Any) -> redis.ConnectionPool:
    # The query holds our names for the TLS options.
    options = redis.connection.parse_url(address.url_of(node).partition("?")[0])  # type: ignore[no-untyped-call]
    if address.tls:
        options |= {"connection_class": TlsConnection, "tls": address.tls}
    # A command whose reply was lost may have run, and a reconnect may reach another server: never retry here.
    return redis.ConnectionPool(**options | overrides, retry=Retry(NoBackoff(), 0), protocol=2)
