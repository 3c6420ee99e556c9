"""Redis servers that fail over: under Sentinels, or as a Cluster. Use each in a `with` block."""

import contextlib
import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import redis
import tenacity

from binsync.errors import BinsyncError
from binsync.sandbox.redis import RedisServer
from binsync.sandbox.server import HOST, ReservedPort

SETTLE_SECONDS = 60
SLOTS = 16384
QUICK_SYNC = ("--repl-diskless-sync-delay", "0")


def until(what: str, condition: Callable[[], object]) -> None:
    try:
        tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(redis.RedisError) | tenacity.retry_if_result(operator.not_),
            wait=tenacity.wait_fixed(0.02),
            stop=tenacity.stop_after_delay(SETTLE_SECONDS),
        )(condition)
    except tenacity.RetryError:
        raise BinsyncError(f"waited {SETTLE_SECONDS} s in vain for {what}") from None


def replication(server: RedisServer) -> Any:
    return server.client.info("replication")


def follows(replica: RedisServer, primary: RedisServer) -> bool:
    info = replication(replica)
    return (info.get("master_port"), info.get("master_link_status")) == (primary.port, "up")


class Group(ABC):
    """`options` are those of each server that holds data."""

    def __init__(self, options: Sequence[str] = (), package: str = "redis-server", tls: bool = False) -> None:
        self.options, self.package, self.tls = [*QUICK_SYNC, *options], package, tls
        self.servers: list[RedisServer] = []
        self._cleanup = contextlib.ExitStack()

    @abstractmethod
    def _start(self) -> None: ...

    def _add(self, *options: str) -> RedisServer:
        self.servers.append(self._cleanup.enter_context(RedisServer([*self.options, *options], self.package, self.tls)))
        return self.servers[-1]

    def __enter__(self) -> Self:
        with self._cleanup:
            self._start()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()


class SentinelServer(RedisServer):
    def _command(self) -> list[str]:
        program, *options = super()._command()
        return [program, "sentinel.conf", "--sentinel", *options]


class SentinelGroup(Group):
    """A primary, a replica and two Sentinels, either of which may find the primary dead."""

    service = "cache"

    def _start(self) -> None:
        primary = self._add()
        self._add("--replicaof", HOST, str(primary.port))
        until("the replica", lambda: follows(self.servers[1], primary))
        self.sentinels = [SentinelServer((), self.package, self.tls) for _ in range(2)]
        for sentinel, patience in zip(self.sentinels, (1000, 2500), strict=True):  # Unequal, so that no vote is split.
            settings = f"monitor % {HOST} {primary.port} 1", f"down-after-milliseconds % {patience}"
            lines = [f"sentinel {each.replace('%', self.service)}\n" for each in (*settings, "failover-timeout % 3000")]
            (sentinel.folder / "sentinel.conf").write_text("".join(lines))
            self._cleanup.enter_context(sentinel)
        hosts = ",".join(f"{HOST}:{sentinel.port}" for sentinel in self.sentinels)
        self.url = f"{primary.scheme}+sentinel://{hosts}/{self.service}{primary.query}"

    def _ask(self, word: str) -> Iterator[Any]:
        for sentinel in self.sentinels:
            if sentinel.pid:
                yield sentinel.client.execute_command("SENTINEL", word, self.service)  # type: ignore[no-untyped-call]

    @property
    def primary(self) -> RedisServer:
        port = int(next(self._ask("GET-MASTER-ADDR-BY-NAME"))[1])
        return next(server for server in self.servers if server.port == port)

    @property
    def replica(self) -> RedisServer:
        primary = self.primary
        return next(server for server in self.servers if server is not primary)

    @property
    def client(self) -> redis.Redis:
        return self.primary.client

    def fail_over(self, kill: bool = False) -> None:
        """Return once the replica leads. The old primary is killed and comes back as a replica, or else it stays up."""
        old, new = self.primary, self.replica
        if kill:
            old.kill()
        else:
            until("a replica to promote", lambda: next(self._ask("FAILOVER")))
        until("the failover", lambda: all(int(port) == new.port for _, port in self._ask("GET-MASTER-ADDR-BY-NAME")))
        if kill:
            old.options += ["--replicaof", HOST, str(new.port)]
            old.start()
            until("the replica", lambda: follows(old, new))


class RedisCluster(Group):
    """Three primaries. `add_replica` gives one of them a server to fail over to."""

    def _start(self) -> None:
        for number in range(3):
            slots = range(number * SLOTS // 3, (number + 1) * SLOTS // 3)
            command(self._node(), "SET-CONFIG-EPOCH", number + 1)
            command(self.servers[-1], "ADDSLOTS", *slots)
        self._introduce()
        first = self.servers[0]
        self.url = f"{first.scheme}://{HOST}:{first.port}{first.query}"

    def _node(self) -> RedisServer:
        bus = ReservedPort()
        self._cleanup.callback(bus.release)
        tls = ("--tls-cluster", "yes") * self.tls
        return self._add("--cluster-enabled", "yes", "--cluster-port", str(bus.number), *CLUSTER_OPTIONS, *tls)

    def _introduce(self) -> None:
        for number, server in enumerate(self.servers):
            bus = server.options[server.options.index("--cluster-port") + 1]
            for other in self.servers[:number]:
                command(other, "MEET", HOST, server.port, bus)
        ids = [command(server, "MYID") for server in self.servers]
        until("all to meet", lambda: all(id in command(server, "NODES") for server in self.servers for id in ids))
        self._await_health()

    def _await_health(self) -> None:
        until("the Cluster", lambda: all(b"cluster_state:ok" in command(s, "INFO") for s in self.servers if s.pid))

    @functools.cached_property
    def client(self) -> redis.RedisCluster:
        return redis.RedisCluster.from_url(self.url)

    @property
    def primaries(self) -> list[RedisServer]:
        return [server for server in self.servers if server.pid and replication(server)["role"] == "master"]

    def owner(self, slot: int) -> RedisServer:
        ranges = command(self.primaries[0], "SLOTS")
        port = next(primary[1] for first, last, primary, *_ in ranges if first <= slot <= last)
        return next(server for server in self.servers if server.port == port)

    def add_primary(self) -> RedisServer:
        """It has no slots yet."""
        server = self._node()
        self._introduce()
        return server

    def add_replica(self, primary: RedisServer) -> RedisServer:
        replica = self.add_primary()
        command(replica, "REPLICATE", command(primary, "MYID"))
        until("the replica", lambda: follows(replica, primary))
        return replica

    def move_slots(self, slots: Iterable[int], target: RedisServer, midway: Callable[[], object] = bool) -> None:
        """As redis-cli does. `midway` runs while each slot is open, after its keys have gone."""
        primaries = self.primaries
        for slot in slots:
            if (source := self.owner(slot)) is target:
                continue
            command(target, "SETSLOT", slot, "IMPORTING", command(source, "MYID"))
            command(source, "SETSLOT", slot, "MIGRATING", command(target, "MYID"))
            while keys := command(source, "GETKEYSINSLOT", slot, 100):
                source.client.migrate(HOST, target.port, keys, 0, 10_000)
            midway()
            for server in dict.fromkeys([target, source, *primaries]):
                command(server, "SETSLOT", slot, "NODE", command(target, "MYID"))
            # A target that has yet to hear of this move's epoch could lose the next slot to an old claim.
            until("all to agree", lambda: len({claims(server) for server in self.servers if server.pid}) == 1)

    def fail_over(self, primary: RedisServer, replica: RedisServer) -> None:
        """Kill the primary, and promote the replica with whatever it has. The primary comes back as its replica."""
        primary.kill()
        replica.resume()
        command(replica, "FAILOVER", "TAKEOVER")
        name = command(replica, "MYID")

        def is_known(server: RedisServer) -> bool:
            return any(owner[2] == name for _, _, owner, *_ in command(server, "SLOTS"))

        until("the failover", lambda: all(is_known(server) for server in self.servers if server.pid))
        primary.start()
        until("the replica", lambda: follows(primary, replica))
        self._await_health()


CLUSTER_OPTIONS = ("--cluster-node-timeout", "3000", "--cluster-allow-replica-migration", "no")


def claims(server: RedisServer) -> frozenset[tuple[bytes, ...]]:
    """The id, the epoch and the slots of each node that has any, as this server knows them."""
    lines = map(bytes.split, command(server, "NODES").splitlines())
    return frozenset((words[0], words[6], *words[8:]) for words in lines if words[8:])


def command(server: RedisServer, *words: str | bytes | int) -> Any:
    """A CLUSTER command, with its reply as the server gives it."""
    return server.client.execute_command("CLUSTER", *words)  # type: ignore[no-untyped-call]
