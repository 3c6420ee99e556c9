"""Commands to one Redis server: the one in the URL, or the one that its Sentinels name."""

import hashlib
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import redis

from binsync.errors import Outage
from binsync.net.redaction import masked
from binsync.net.tls import tls_fault
from binsync.sinks.redis.address import Node, redis_address
from binsync.sinks.redis.connections import Pool, connection_pool
from binsync.sinks.redis.packing import packed
from binsync.sinks.redis.sentinels import REFUSALS, Sentinels
from binsync.sinks.state_store import StateChanged

CONNECT_TIMEOUT = 5
REPLY_TIMEOUT = 10
WORTH_A_SEND = 16 << 10  # Joining longer commands costs more than sending each by itself.
STATE_CHANGED, NO_ROOM = "BINSYNC_STATE_CHANGED", "BINSYNC_NO_ROOM"
REDIRECTS = redis.exceptions.AskError, redis.exceptions.TryAgainError  # MOVED is a kind of ASK.
REDIRECTED_IN_SCRIPT = re.compile(r"non local key|being migrated")

Argument = str | bytes | int
Command = tuple[Argument, ...]


class Redirected(Outage):
    """The key's slot is on another primary of the Cluster, or on its way there."""


class NoRoom(Outage):
    """The server is at its maxmemory, and the script has changed nothing."""


class Script:
    def __init__(self, source: str) -> None:
        self.source, self.digest = source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()


class Client:
    def __init__(self, url: str) -> None:
        self.address = redis_address(url)
        self.sentinels = Sentinels(self.address) if self.address.service else None
        self.name = self.sentinels.name if self.sentinels else f"Redis at {self.address.listing}"
        self.node: Node | None = None
        self.lock = threading.Lock()
        self.pool = self._pool(self.address.nodes[0])

    def _pool(self, node: Node) -> Pool:
        return connection_pool(self.address, node, socket_connect_timeout=CONNECT_TIMEOUT, socket_timeout=REPLY_TIMEOUT)

    def _follow(self, sentinels: Sentinels) -> None:
        """A deposed primary may go on taking writes that no application sees."""
        with self.lock:
            if self.node is None:
                self.node = node = sentinels.primary()
                self.pool.disconnect(inuse_connections=False)
                self.pool = self._pool(node)
            elif sentinels.have_deposed(self.node):
                self.node = None
                raise Outage(f"{self.name}: another server has become the primary")

    def call(self, *arguments: Argument) -> Any:
        return self.call_all([arguments])[0]

    def call_all(
        self, commands: Sequence[Command], replies: list[Any] | None = None, tolerated: re.Pattern[str] | None = None
    ) -> list[Any]:
        """In one round trip. `replies` also gets those before an error. An error that is `tolerated` is a reply."""
        replies = [] if replies is None else replies
        if self.sentinels:
            self._follow(self.sentinels)
        pool = self.pool
        try:
            connection = pool.borrow()
            try:
                connection.send_packed_command(sends(commands), check_health=False)
                for _ in commands:
                    try:
                        replies.append(connection.read_response())
                    except redis.ResponseError as error:
                        if not (tolerated and tolerated.search(str(error))) or isinstance(error, REDIRECTS):
                            raise
                        replies.append(error.with_traceback(None))
            except BaseException as error:
                if len(commands) > 1 and isinstance(error, redis.RedisError):  # The replies after it are unread.
                    connection.disconnect()
                pool.release(connection)
                raise
            pool.keep(connection)
            return replies
        except redis.exceptions.NoScriptError:
            raise
        except redis.RedisError as error:
            if STATE_CHANGED in str(error):
                raise StateChanged from None
            if NO_ROOM in str(error):
                raise NoRoom(f"{self.name}: it is at its maxmemory") from None
            if isinstance(error, REDIRECTS) or REDIRECTED_IN_SCRIPT.search(str(error)):
                raise Redirected(f"{self.name}: a slot is moving to another primary") from None
            with self.lock:
                self.node = None
            fault, password = tls_fault(self.address.tls, error), pool.connection_kwargs.get("password")
            outage = Outage(f"{self.name}: {fault.text if fault else masked(describe(error), password)}")
            outage.is_misconfigured = fault.is_misconfigured if fault else isinstance(error, REFUSALS)
            raise outage from None

    def run(self, script: Script, keys: list[str], *arguments: Argument) -> Any:
        try:
            return self.call("EVALSHA", script.digest, len(keys), *keys, *arguments)
        except redis.exceptions.NoScriptError:
            return self.call("EVAL", script.source, len(keys), *keys, *arguments)

    def info(self, section: str) -> dict[str, str]:
        lines = (line.partition(":") for line in self.call("INFO", section).decode().splitlines())
        return {name: value for name, _, value in lines}

    def run_id(self) -> str:
        return self.info("server").get("run_id", "unknown")

    def eviction_policy(self) -> str:
        """Empty unless the server may evict any key."""
        policy = self.info("memory").get("maxmemory_policy", "")
        return policy if policy.startswith("allkeys-") else ""

    def key_count(self) -> int:
        line = self.info("keyspace").get(f"db{self.pool.connection_kwargs.get('db') or 0}", "keys=0")
        return int(line.partition(",")[0].removeprefix("keys="))

    def close(self) -> None:
        self.pool.disconnect()
        if self.sentinels:
            self.sentinels.close()


def sends(commands: Iterable[Command]) -> Iterator[bytes]:
    """The server works on a long command while the next is packed."""
    short: list[bytes] = []
    for command in map(packed, commands):
        short.append(command)
        if len(command) > WORTH_A_SEND:
            yield b"".join(short)
            short.clear()
    if short:
        yield b"".join(short)


def describe(error: redis.RedisError) -> str:
    """An ACL error may name the key, which holds row values; an unknown command is quoted with its arguments."""
    text = re.split(r" script: [0-9a-f]{40}|, with args ", str(error))[0]
    if isinstance(error, redis.AuthenticationError):
        return "the user name or the password is wrong or missing"
    if re.search(r"(?:permissions? to|can't) access .*key", text, re.DOTALL):
        return "the user may not access binsync's own keys, or one that the rules give; widen its ACL"
    return text
