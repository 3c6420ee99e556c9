"""Asking Sentinels which server is the primary."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import redis

from binsync.errors import Outage
from binsync.net.tls import tls_fault
from binsync.sinks.redis.address import Node, RedisAddress
from binsync.sinks.redis.connections import connection_pool

TIMEOUT = 1
ASK_AGAIN_SECONDS = 0.5
REFUSALS = redis.AuthenticationError, redis.exceptions.NoPermissionError


class Sentinels:
    def __init__(self, address: RedisAddress) -> None:
        self.service, self.tls = address.service, address.tls
        self.name = f"Redis `{self.service}`, by the Sentinels at {address.listing}"
        options = {
            "username": address.sentinel_username,
            "password": address.sentinel_password,
            "db": 0,
            "socket_connect_timeout": TIMEOUT,
            "socket_timeout": TIMEOUT,
        }
        self.clients = [redis.Redis.from_pool(connection_pool(address, node, **options)) for node in address.nodes]
        self.asked_at = 0.0
        self.news: Future[Node] | None = None
        self.background = ThreadPoolExecutor(1, "sentinels")

    def primary(self) -> Node:
        """All are asked, and the latest epoch wins: one that missed a failover still names the old primary."""
        self.asked_at, self.news = time.monotonic(), None
        return self._ask()

    def _ask(self) -> Node:
        with ThreadPoolExecutor(len(self.clients)) as pool:
            answers: list[Any] = [pool.submit(each.sentinel_master, self.service) for each in self.clients]
        if states := [answer.result() for answer in answers if not answer.exception()]:
            state = max(states, key=lambda state: state["config-epoch"])
            return state["ip"], state["port"]
        raise self._failure([answer.exception() for answer in answers])

    def _failure(self, errors: list[BaseException]) -> Outage:
        faults = list(filter(None, (tls_fault(self.tls, error) for error in errors)))
        if any(isinstance(error, REFUSALS) for error in errors):
            cause, is_misconfigured = "they refuse the login; check sentinel_password", True
        elif any(isinstance(error, redis.ResponseError) for error in errors):
            cause, is_misconfigured = "they know no such service", False
        else:
            cause, is_misconfigured = faults[0] if faults else ("none answers", False)
        outage = Outage(f"{self.name}: {cause}")
        outage.is_misconfigured = is_misconfigured
        return outage

    def have_deposed(self, primary: Node) -> bool:
        """Never waits, since a Sentinel may be silent. Without an answer, the primary that we have will do."""
        if self.news and self.news.done():
            news, self.news = self.news, None
            if not news.exception() and news.result() != primary:
                return True
        if not self.news and time.monotonic() - self.asked_at > ASK_AGAIN_SECONDS:
            self.asked_at, self.news = time.monotonic(), self.background.submit(self._ask)
        return False

    def close(self) -> None:
        self.background.shutdown()
        for sentinel in self.clients:
            sentinel.close()
