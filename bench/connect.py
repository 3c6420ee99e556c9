"""Debezium as it is deployed: its MySQL connector in a Kafka Connect worker, writing JSON without schemas."""

import contextlib
import http.client
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bench import debezium
from binsync.errors import BinsyncError
from binsync.sandbox import KafkaServer, MysqlServer
from binsync.sandbox.jvm import QUICK_START
from binsync.sandbox.server import HOST, Server

# Those of Kafka's own start script.
AS_DEPLOYED = ("-Xms256M", "-Xmx2G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35")
JSON = "org.apache.kafka.connect.json.JsonConverter"


def java_command(is_quick: bool) -> list[str]:
    return debezium.java(*(QUICK_START if is_quick else AS_DEPLOYED))


class Connect(Server):
    """A standalone worker. `options` are its settings."""

    def __init__(self, kafka: KafkaServer, options: Sequence[str] = (), is_quick: bool = False) -> None:
        super().__init__(f"Kafka Connect with Debezium {debezium.VERSION}", options)
        self.kafka, self.is_quick = kafka, is_quick

    def follow(self, name: str, mysql: MysqlServer, database: str, settings: Mapping[str, object]) -> None:
        """Starts a connector, whose topics are NAME.DATABASE.TABLE."""
        account = mysql.address()
        config = {
            "connector.class": debezium.MYSQL_CONNECTOR,
            "topic.prefix": name,
            "database.hostname": account.host,
            "database.port": account.port,
            "database.user": account.user,
            "database.password": account.password,
            "database.server.id": 4242 + len(self.call("GET", "")),
            "database.ssl.mode": "disabled",
            "database.allowPublicKeyRetrieval": "true",
            "database.include.list": database,
            "snapshot.locking.mode": "none",
            "include.schema.changes": "false",
            "schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
            "schema.history.internal.file.filename": self.folder / f"{name}.history",
            **settings,
        }
        self.call("PUT", f"/{name}/config", {key: str(value) for key, value in config.items()})

    def state(self, name: str) -> str:
        """Of a connector, and of its task if it has one. Raises if that has failed."""
        status = self.call("GET", f"/{name}/status")
        if failed := [each for each in (status["connector"], *status["tasks"]) if each["state"] == "FAILED"]:
            raise BinsyncError(f"Debezium failed: {failed[0].get('trace', '')[:2000]}")
        return " ".join(each["state"] for each in (status["connector"], *status["tasks"]))

    def call(self, method: str, path: str, body: object = None) -> Any:
        with contextlib.closing(http.client.HTTPConnection(HOST, self.port, timeout=120)) as connection:
            headers = {"Content-Type": "application/json"}
            connection.request(method, f"/connectors{path}", json.dumps(body) if body else None, headers)
            reply = connection.getresponse()
            text = reply.read().decode()
        if reply.status >= 300:
            raise BinsyncError(f"{self.name} answers {reply.status}: {text[:500]}")
        return json.loads(text or "null")

    def peak_megabytes(self) -> float:
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024

    def _prepare(self) -> None:
        self._java = java_command(self.is_quick)

    def _command(self) -> list[str]:
        settings = [
            f"bootstrap.servers={self.kafka.bootstrap}",
            f"listeners=http://{HOST}:{self.port}",
            f"offset.storage.file.filename={self.folder / 'offsets'}",
            "plugin.discovery=service_load",
            *(f"{part}.converter={JSON}" for part in ("key", "value")),
            *(f"{part}.converter.schemas.enable=false" for part in ("key", "value")),
            *self.options,
        ]
        file = self.folder / "worker.properties"
        file.write_text("\n".join(settings), encoding="utf-8")
        return [*self._java, "org.apache.kafka.connect.cli.ConnectStandalone", str(file)]

    def _answers(self) -> bool:
        try:
            return isinstance(self.call("GET", ""), list)
        except (OSError, http.client.HTTPException, BinsyncError):
            return False
