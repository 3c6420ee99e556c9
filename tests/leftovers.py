"""Takes from a shared MySQL what tests left there, so that no file's results depend on which files ran before it."""

import contextlib

import pymysql

from binsync.model.schema import quote_name
from tests.faults import eventually

CLIENTS = """SELECT id FROM information_schema.processlist
    WHERE id <> CONNECTION_ID() AND user NOT IN ('system user', 'event_scheduler')"""
ACCOUNTS = "SELECT user, host FROM mysql.user WHERE host <> ''"  # MariaDB's roles have no host.


def settings(server):
    return {name: value for name, value in server.sql("SHOW GLOBAL VARIABLES") if not name.startswith("gtid_")}


class Baseline:
    """A server as it is now, with an empty binlog."""

    def __init__(self, server):
        self.server, self.settings = server, settings(server)
        self.databases, self.accounts = set(server.sql("SHOW DATABASES")), set(server.sql(ACCOUNTS))

    def restore(self):
        server = self.server
        clients = set(server.sql(CLIENTS))
        for (client,) in clients:
            with contextlib.suppress(pymysql.OperationalError):  # It may have left by itself.
                server.sql(f"KILL {client}")
        eventually(lambda: clients.isdisjoint(server.sql(CLIENTS)))
        for *_, name in server.sql("XA RECOVER"):
            server.sql("XA ROLLBACK %s", arguments=[name if isinstance(name, str) else name.decode()])
        for name, _ in settings(server).items() - self.settings.items():
            value = self.settings[name]
            server.sql(f"SET GLOBAL {name} = %s", arguments=[int(value) if value.isdigit() else value])
        for (name,) in set(server.sql("SHOW DATABASES")) - self.databases:
            server.sql(f"SET foreign_key_checks = 0; DROP DATABASE {quote_name(name)}")
        for account in set(server.sql(ACCOUNTS)) - self.accounts:
            server.sql("DROP USER %s@%s", arguments=account)
        server.sql("RESET MASTER" if server.version in ("8.0", "mariadb") else "RESET BINARY LOGS AND GTIDS")
