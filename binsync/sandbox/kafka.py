"""A single Kafka broker in KRaft mode, which is also its own controller."""

import socket
import struct
from collections.abc import Sequence

from binsync.sandbox import maven
from binsync.sandbox.jvm import QUICK_START
from binsync.sandbox.server import HOST, START_TIMEOUT, ReservedPort, Server

VERSION = "4.1.2"
LOGGER = "org.slf4j:slf4j-simple:1.7.36"
API_VERSIONS = struct.pack(">ihhih", 10, 18, 0, 0, -1)  # The request with which each client begins.
SETTINGS = (
    "process.roles=broker,controller",
    "node.id=1",
    "controller.listener.names=CONTROLLER",
    "inter.broker.listener.name=PLAINTEXT",
    # The defaults are for three brokers, and each of their 50 partitions takes a while to make.
    "offsets.topic.replication.factor=1",
    "offsets.topic.num.partitions=1",
    "transaction.state.log.replication.factor=1",
    "transaction.state.log.min.isr=1",
    "transaction.state.log.num.partitions=1",
    "group.initial.rebalance.delay.ms=0",
    # A broker that was killed can register again only once its former session has ended.
    "broker.session.timeout.ms=4000",
    "broker.heartbeat.interval.ms=500",
    "log.cleaner.dedupe.buffer.size=16777216",
)


def class_path() -> str:
    return str(maven.jars(f"org.apache.kafka:kafka_2.13:{VERSION}", LOGGER) / "*")


class KafkaServer(Server):
    """`options` are settings, such as "num.partitions=3". It needs Maven at its first start, to fetch the broker.

    `protocols` adds a listener for each, such as "SASL_SSL", and `ports` has their ports. `quick_start` trades the
    JVM's top speed for a shorter start: benchmarks turn it off, and raise `heap`.
    """

    def __init__(
        self, options: Sequence[str] = (), protocols: Sequence[str] = (), heap: str = "512m", quick_start: bool = True
    ) -> None:
        super().__init__(f"Kafka {VERSION}", options)
        self._more = {protocol: ReservedPort() for protocol in ("CONTROLLER", *protocols)}
        self.ports = {"PLAINTEXT": self.port} | {protocol: port.number for protocol, port in self._more.items()}
        self.bootstrap = f"{HOST}:{self.port}"
        self.url = f"kafka://{self.bootstrap}"
        self._jvm_options = [f"-Xmx{heap}", *QUICK_START * quick_start]

    def close(self) -> None:
        super().close()
        for port in self._more.values():
            port.release()

    def _prepare(self) -> None:
        self._java = [
            str(maven.java()),
            *self._jvm_options,
            f"-Djava.io.tmpdir={self.folder}",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            *("-cp", class_path()),
        ]
        cluster = self.folder.name.replace("-", "_")
        self._spawn([*self._java, "kafka.tools.StorageTool", "format", "-t", cluster, "-c", self._write_settings()])
        if self._reap(START_TIMEOUT):
            raise self._failure("could not format its folder")

    def _write_settings(self) -> str:
        listeners = {protocol: f"{protocol}://{HOST}:{port}" for protocol, port in self.ports.items()}
        protocols = (f"{each}:{'PLAINTEXT' if each == 'CONTROLLER' else each}" for each in listeners)
        own = (
            f"listeners={','.join(listeners.values())}",
            f"listener.security.protocol.map={','.join(protocols)}",
            f"controller.quorum.voters=1@{HOST}:{self.ports['CONTROLLER']}",
            f"log.dirs={self.folder / 'data'}",
        )
        file = self.folder / "server.properties"
        file.write_text("\n".join([*SETTINGS, *own, *self.options, ""]), encoding="utf-8")
        return str(file)

    def _command(self) -> list[str]:
        return [*self._java, "kafka.Kafka", self._write_settings()]

    def _answers(self) -> bool:
        try:
            with socket.create_connection((HOST, self.port), timeout=10) as connection:
                connection.sendall(API_VERSIONS)
                return bool(connection.recv(1))
        except OSError:
            return False
