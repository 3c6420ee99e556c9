"""MySQL or MariaDB, set up as binsync's source: with GTIDs and full row metadata, or as it is installed."""

import hashlib
import itertools
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pymysql
from pymysql.constants import CLIENT

from binsync.errors import BinsyncError
from binsync.net.addresses import MysqlAddress
from binsync.sandbox.programs import cached, install
from binsync.sandbox.server import HOST, Server

VERSIONS = ("8.0", "8.4", "9.6", "mariadb")
# With neither. MariaDB still gets the row binlog that it lacks by default.
STOCK_VERSIONS = {"stock": "8.4", **{f"stock-{version}": version for version in VERSIONS}}
USER = "binsync"
PASSWORD = "s3:cr@t/#%?'é"  # Needs escaping in a URL, in SQL and in YAML.

COMMON_OPTIONS = (
    f"--bind-address={HOST}",
    "--socket=socket",  # Relative, because a socket's path holds only about 100 bytes.
    "--log-bin=binlog",
    "--relay-log=relay",
    "--performance-schema=ON",
    "--character-set-server=utf8mb4",
    "--max-allowed-packet=256M",
    # A commit reaches the operating system, which is enough to survive `kill`, and never waits for the disk.
    "--sync-binlog=0",
    "--innodb-flush-log-at-trx-commit=2",
)
# Row format and log_replica_updates are MySQL's defaults.
MYSQL_OPTIONS = ("--mysqlx=OFF", "--innodb-flush-method=nosync")
# Its log threads and its locks spin, which takes a third of its CPU under a light load on few cores.
THRIFTY_OPTIONS = ("--innodb-log-writer-threads=OFF", "--innodb-sync-spin-loops=0", "--innodb-doublewrite=OFF")
GTID_OPTIONS = ("--gtid-mode=ON", "--enforce-gtid-consistency=ON")
MARIADB_OPTIONS = ("--binlog-format=ROW", "--log-slave-updates=ON")
FIXED_AT_CREATION = ("--lower-case-table-names", "--innodb-page-size")
# Kept out of the binlog, so that a new server has no GTIDs and can become any other's replica.
CREATE_ACCOUNT = f"""
    SET sql_log_bin = 0;
    CREATE USER {USER} IDENTIFIED BY %s;
    GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {USER}
"""

server_ids = itertools.count(1)


def system_program(name: str) -> str | None:
    """Debian keeps servers in /usr/sbin, which a plain user's PATH lacks."""
    return shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))


class MysqlServer(Server):
    """`options` are mysqld's, such as "--binlog-row-image=MINIMAL", and override ours. Root has no password.

    `thrifty` trades MySQL's top speed for less CPU: benchmarks turn it off.
    """

    def __init__(
        self, version: str = "8.4", options: Sequence[str] = (), buffer_pool: str = "128M", thrifty: bool = True
    ) -> None:
        self.stock, version = version in STOCK_VERSIONS, STOCK_VERSIONS.get(version, version)
        if version not in VERSIONS:
            raise BinsyncError(f"there is no local MySQL {version!r}; choose one of {', '.join(VERSIONS)}")
        self.version, self.mariadb = version, version == "mariadb"
        self.server_id = next(server_ids)
        self._buffer_pool, self._thrifty = buffer_pool, thrifty
        self._has_account = self._replica = False
        super().__init__("MariaDB" if self.mariadb else f"MySQL {version}", options)

    def address(self, database: str = "") -> MysqlAddress:
        """For the read-only account."""
        return MysqlAddress(HOST, self.port, USER, PASSWORD, database)

    def url(self, database: str = "") -> str:
        """For the read-only account."""
        return f"mysql://{USER}:{quote(PASSWORD, safe='')}@{HOST}:{self.port}/{quote(database, safe='')}"

    def connect(self, database: str | None = None, **options: Any) -> "pymysql.Connection[Any]":
        """As root, with autocommit. `options` are PyMySQL's."""
        settings: dict[str, Any] = {
            "host": HOST,
            "port": self.port,
            "user": "root",
            "database": database,
            "charset": "utf8mb4",
            "autocommit": True,
            "client_flag": CLIENT.MULTI_STATEMENTS,
            "max_allowed_packet": 1 << 30,
            "ssl_disabled": True,
        }
        return pymysql.Connection(**settings | options)

    def sql(
        self, script: str, database: str | None = None, arguments: Sequence[object] | None = None
    ) -> tuple[tuple[Any, ...], ...]:
        """Run statements as root on a new connection, and return the rows of the last."""
        with self.connect(database) as connection, connection.cursor() as cursor:
            cursor.execute(script.strip(), arguments)
            while True:
                rows = tuple(cursor.fetchall())
                if not cursor.nextset():
                    return rows

    def start(self) -> None:
        super().start()
        if not self._has_account:
            self.sql(CREATE_ACCOUNT, arguments=[PASSWORD])
            self._has_account = True

    def replicate_from(self, primary: "MysqlServer", port: int | None = None) -> None:
        """Follow `primary` from its start, read-only for all but root. `port` is that of a proxy in front of it."""
        port = port or primary.port
        if self.mariadb:
            follow = f"""
                SET GLOBAL gtid_slave_pos = @@gtid_current_pos;
                CHANGE MASTER TO MASTER_HOST = '{HOST}', MASTER_PORT = {port}, MASTER_USER = 'root',
                    MASTER_CONNECT_RETRY = 1, MASTER_USE_GTID = slave_pos"""
        else:
            follow = f"""
                CHANGE REPLICATION SOURCE TO SOURCE_HOST = '{HOST}', SOURCE_PORT = {port}, SOURCE_USER = 'root',
                    SOURCE_CONNECT_RETRY = 1, SOURCE_RETRY_COUNT = 86400,
                    SOURCE_AUTO_POSITION = {self._has_gtids():d}"""
        self.sql(f"STOP REPLICA; SET GLOBAL read_only = ON; {follow}; START REPLICA")
        self._replica = True

    def catch_up(self, primary: "MysqlServer", timeout: int = 60) -> None:
        """Wait until this replica has applied all that `primary` has committed."""
        if self.mariadb:
            wait, (end,) = "MASTER_GTID_WAIT(%s, %s) = 0", primary.sql("SELECT @@GLOBAL.gtid_binlog_pos")
        elif self._has_gtids():
            wait, (end,) = "WAIT_FOR_EXECUTED_GTID_SET(%s, %s) = 0", primary.sql("SELECT @@GLOBAL.gtid_executed")
        else:
            wait, end = "SOURCE_POS_WAIT(%s, %s, %s) >= 0", primary.sql("SHOW BINARY LOGS")[-1][:2]
        if self.sql(f"SELECT {wait}", arguments=[*end, timeout]) != ((1,),):
            raise self._failure(f"did not catch up within {timeout} s")

    def promote(self) -> None:
        """Stop following and take writes. What the replica has not yet applied is lost, unless you `catch_up` first."""
        self.sql("STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = OFF")
        self._replica = False

    def _has_gtids(self) -> bool:
        return self.sql("SELECT @@GLOBAL.gtid_mode") == (("ON",),)

    def _prepare(self) -> None:
        if self.mariadb:
            self._program = self._mariadb_program("mariadbd")
        else:
            self._program = str(install(f"mysql-server={self.version}") / "bin/mysqld")
        fixed = [option for option in self.options if option.replace("_", "-").startswith(FIXED_AT_CREATION)]
        build = subprocess.run([self._program, "--no-defaults", "--version"], capture_output=True).stdout
        digest = hashlib.sha256(repr((build, fixed)).encode()).hexdigest()[:12]
        empty = cached(f"empty-{self.version}-{digest}", lambda folder: self._create_data(folder, fixed))
        shutil.copytree(empty, self.folder / "data")

    def _create_data(self, target: Path, fixed: list[str]) -> None:
        data = self.folder / "data"
        common = ["--no-defaults", f"--datadir={data}", *fixed]
        if self.mariadb:
            own = ["--auth-root-authentication-method=normal", "--skip-test-db", "--innodb-log-file-size=8M"]
            self._spawn([self._mariadb_program("mariadb-install-db"), *common, *own])
        else:
            self._spawn([self._program, *common, "--initialize-insecure", "--innodb-redo-log-capacity=8M"])
        if self._reap() != 0:
            raise self._failure("could not create its data folder")
        shutil.copytree(data, target, ignore=shutil.ignore_patterns("auto.cnf"))  # It holds the server's UUID.
        shutil.rmtree(data)

    @staticmethod
    def _mariadb_program(name: str) -> str:
        if program := system_program(name):
            return program
        raise BinsyncError(f"{name} is not installed\n  fix: install the system's mariadb-server package")

    def _command(self) -> list[str]:
        return [
            self._program,
            "--no-defaults",
            f"--datadir={self.folder / 'data'}",
            f"--port={self.port}",
            f"--server-id={self.server_id}",
            f"--innodb-buffer-pool-size={self._buffer_pool}",
            f"--read-only={int(self._replica)}",
            *COMMON_OPTIONS,
            *(MARIADB_OPTIONS if self.mariadb else MYSQL_OPTIONS + THRIFTY_OPTIONS * self._thrifty),
            *(() if self.stock else ["--binlog-row-metadata=FULL", *(() if self.mariadb else GTID_OPTIONS)]),
            *self.options,
        ]

    def _answers(self) -> bool:
        try:
            self.connect(read_timeout=5).close()
        except pymysql.MySQLError:
            return False
        return True
