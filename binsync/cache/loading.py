"""The client's side of protocol.lua.

A loader starts only after its caller has seen a token in the key, and its value lands only if that token is still
there. So any delete in between cancels the fill. Callers share values through the key alone, never in memory: a
cancelled fill may be older than a write that a waiter has already seen.
"""

import logging
import math
import secrets
import time
from collections.abc import Awaitable, Callable, Coroutine
from importlib import resources
from typing import Any, Generic, TypeVar, overload

import redis
import redis.asyncio
from redis.exceptions import DataError, RedisClusterException, RedisError

from binsync.cache.runtimes import Asyncio, Blocking

SCRIPT = resources.files("binsync.cache").joinpath("protocol.lua").read_bytes()
MARK = b"!binsync:"
FIRST_POLL, LAST_POLL = 0.002, 0.05
LOADS_AWAITED = 2  # Where every load fails or is cancelled, callers would otherwise queue up to load one at a time.
MAX_SECONDS = 10**9
WARNING_INTERVAL = 60
FAILED: Any = object()

BlockingClient = redis.Redis | redis.RedisCluster
AsyncioClient = redis.asyncio.Redis | redis.asyncio.RedisCluster
Client = TypeVar("Client", bound=BlockingClient | AsyncioClient, covariant=True)
Key = str | bytes
Expiry = tuple[int | str, ...]  # The last argument of `fill`, if any.
AnyLoader = Callable[[], bytes | Awaitable[bytes]]

log = logging.getLogger("binsync.cache")


class Cache(Generic[Client]):
    """Threads or tasks may share it. After a load has taken `patience` seconds, another caller starts one."""

    def __init__(self, client: Client, *, patience: float = 3) -> None:
        if not isinstance(client, BlockingClient | AsyncioClient):
            raise TypeError(
                f"Cache needs a Redis or RedisCluster of redis or redis.asyncio, not {type(client).__name__}"
            )
        self._client: Any = client
        if self._client.get_encoder().decode_responses:
            raise ValueError("cached values are bytes: give Cache a client of its own, without decode_responses")
        self._runtime = Asyncio() if isinstance(client, AsyncioClient) else Blocking()
        self._patience_ms = milliseconds("patience", patience)
        self._quiet_until = -math.inf

    @overload
    def get_or_load(
        self: "Cache[BlockingClient]", key: Key, loader: Callable[[], bytes], ttl: float | None = None
    ) -> bytes: ...

    @overload
    def get_or_load(
        self: "Cache[AsyncioClient]", key: Key, loader: AnyLoader, ttl: float | None = None
    ) -> Coroutine[Any, Any, bytes]: ...

    def get_or_load(self, key: Key, loader: AnyLoader, ttl: float | None = None) -> Any:
        """The key's value, or else the loader's, which is kept for `ttl` seconds unless the key was deleted meanwhile.

        Without `ttl` that is an hour, and with `math.inf` it is for good.
        The loader must read what is committed when it starts: not from an older transaction, nor a lagging replica.
        Its exceptions pass through. A failure of Redis is logged, and the loader's value is returned.
        """
        return self._runtime.run(self._get(key, loader, expiry_for(ttl)))

    async def _get(self, key: Key, loader: AnyLoader, expiry: Expiry) -> bytes:
        held: bytes | None = await self._ask(self._client.get, key)
        if held is FAILED:
            return await self._load(loader)
        if held is not None and not held.startswith(MARK):
            return held
        caller = secrets.token_hex(12).encode()
        try:
            return await self._miss(key, loader, expiry, caller)
        except GeneratorExit:  # The event loop has gone, and nothing can be sent.
            raise
        except BaseException:
            await self._runtime.clean_up(self._step(key, "release", caller))
            raise

    async def _miss(self, key: Key, loader: AnyLoader, expiry: Expiry, caller: bytes) -> bytes:
        owners: set[bytes] = set()
        pause = FIRST_POLL
        while (reply := await self._step(key, "claim", caller, self._patience_ms)) is not FAILED:
            if len(reply) == 1:
                return bytes(reply[0])
            token, owner = reply
            owners.add(owner)
            if owner == caller or len(owners) > LOADS_AWAITED:
                value = await self._load(loader)
                await self._step(key, "fill", token, value, *expiry)
                return value
            await self._runtime.sleep(pause)
            pause = min(pause * 1.5, LAST_POLL)
        return await self._load(loader)

    async def _load(self, loader: AnyLoader) -> bytes:
        value = await self._runtime.result(loader())
        if not isinstance(value, bytes):
            fix = "an async loader needs a redis.asyncio client" if isinstance(value, Awaitable) else "serialize it"
            raise TypeError(f"the loader must return bytes, not {type(value).__name__}: {fix}")
        return value

    async def _step(self, key: Key, *arguments: str | bytes | int) -> Any:
        # Not EVALSHA: on a Cluster, redis-py loads a missing script into every primary, and fails if one is down.
        return await self._ask(self._client.eval, SCRIPT, 1, key, *arguments)

    async def _ask(self, command: Callable[..., Any], *arguments: str | bytes | int) -> Any:
        try:
            return await self._runtime.result(command(*arguments))
        except DataError:  # The caller's mistake, such as None for a key.
            raise
        except (RedisError, RedisClusterException) as error:
            if time.monotonic() >= self._quiet_until:
                self._quiet_until = time.monotonic() + WARNING_INTERVAL
                # Redis's own message may name the key, and keys hold row values.
                log.warning("Redis failed with %s, so values are loaded and not cached", type(error).__name__)
            return FAILED


def expiry_for(ttl: float | None) -> Expiry:
    if ttl is None:
        return ()  # protocol.lua has the default, so that all languages share it.
    return ("forever",) if ttl == math.inf else (milliseconds("ttl", ttl, "; math.inf keeps a value for good"),)


def milliseconds(name: str, seconds: float, hint: str = "") -> int:
    if not (isinstance(seconds, (int, float)) and 0 < seconds <= MAX_SECONDS):
        bounds = f"above 0 and at most {MAX_SECONDS:,}"
        raise ValueError(f"{name} must be a number of seconds, {bounds}, not {seconds!r}{hint}")
    return math.ceil(seconds * 1000)
