"""A single OpenSearch node, without the security plugin."""

import contextlib
import functools
import http.client
import shutil
from collections.abc import Sequence

from opensearchpy import OpenSearch

from binsync.errors import BinsyncError
from binsync.sandbox.jvm import QUICK_START
from binsync.sandbox.programs import install
from binsync.sandbox.server import HOST, Server

# These write below the program's folder, which all of a user's servers share.
UNWANTED_JVM_OPTIONS = ("gc.log", "HeapDump", "ErrorFile")


class SearchServer(Server):
    """`options` are settings, such as "thread_pool.write.queue_size=1".

    `quick_start` trades the JVM's top speed for a shorter start: benchmarks turn it off, and raise `heap`.
    """

    product = "OpenSearch"
    key = "opensearch"  # Of its sink in a config.
    versions: Sequence[str] = ("2.19", "3.5")

    def __init__(
        self, version: str = "3.5", options: Sequence[str] = (), heap: str = "512m", quick_start: bool = True
    ) -> None:
        if version not in self.versions:
            choices = ", ".join(self.versions)
            raise BinsyncError(f"there is no local {self.product} {version!r}; choose one of {choices}")
        super().__init__(f"{self.product} {version}", options)
        self.version = version
        self.url = f"http://{HOST}:{self.port}"
        quick = "-XX:-UseG1GC", *QUICK_START  # The server's own options choose that collector.
        self._jvm_options = " ".join([f"-Xms{heap}", f"-Xmx{heap}", *quick * quick_start])

    @functools.cached_property
    def client(self) -> OpenSearch:
        return OpenSearch(self.url, timeout=60)

    def _prepare(self) -> None:
        self._prefix = install(f"opensearch={self.version}", "openjdk=21")
        self._home = self._prefix / "libexec/opensearch"
        for name in "plugins", "extensions":  # The package lacks these, and the server may not be able to make them.
            (self._home / name).mkdir(exist_ok=True)
            (self._home / name).chmod(0o755)
        self._copy_config()

    def _copy_config(self) -> None:
        jvm_options = shutil.copytree(self._home / "config", self.folder / "config") / "jvm.options"
        lines = jvm_options.read_text().splitlines()
        jvm_options.write_text("\n".join(line for line in lines if not any(o in line for o in UNWANTED_JVM_OPTIONS)))

    def _environment(self) -> dict[str, str]:
        return {
            "OPENSEARCH_JAVA_HOME": str(self._prefix / "lib/jvm"),
            "OPENSEARCH_JAVA_OPTS": self._jvm_options,
            "OPENSEARCH_PATH_CONF": str(self.folder / "config"),
            "OPENSEARCH_TMPDIR": str(self.folder),
        }

    def _command(self) -> list[str]:
        return [str(self._home / "bin" / self.key), *(f"-E{setting}" for setting in self._settings())]

    def _settings(self) -> list[str]:
        settings = [
            "discovery.type=single-node",
            f"network.host={HOST}",
            f"http.port={self.port}",
            "transport.port=0",
            f"path.data={self.folder / 'data'}",
            f"path.logs={self.folder / 'logs'}",
            # A nearly full disk would make every index read-only.
            "cluster.routing.allocation.disk.threshold_enabled=false",
            # On a small heap, garbage that is not yet collected trips the breaker.
            "indices.breaker.total.use_real_memory=false",
            *self.options,
        ]
        last_by_name = {setting.partition("=")[0]: setting for setting in settings}  # A repeated name is refused.
        return list(last_by_name.values())

    def _answers(self) -> bool:
        try:
            with contextlib.closing(http.client.HTTPConnection(HOST, self.port, timeout=10)) as connection:
                connection.request("GET", "/_cluster/health?wait_for_status=yellow&timeout=5s")
                return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
