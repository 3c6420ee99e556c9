"""One connection to MySQL, set up so that no server default changes what a query returns."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, Self

import pymysql
from pymysql.constants import CLIENT, CR, ER

from binsync.errors import Outage
from binsync.net.addresses import MysqlAddress
from binsync.net.redaction import masked
from binsync.net.tls import tls_context, tls_fault
from binsync.source.server.session_variables import assignments

CONNECT_TIMEOUT = 5
QUERY_TIMEOUT = 60
ER_WRONG_VALUE = 1525
ER_SECURE_TRANSPORT_REQUIRED = 3159
# Errors of the login, with what their text leaves unsaid. An account's REQUIRE clause is refused as a password is.
REFUSALS = {
    ER.ACCESS_DENIED_ERROR: "check the password, and ssl-cert if the account requires a certificate",
    ER_SECURE_TRANSPORT_REQUIRED: "remove ssl-mode=disabled from the URL",
    CR.CR_SSL_CONNECTION_ERROR: "turn TLS on in the server, or lower the URL's ssl-mode",
}
QUOTES_VALUES = (ER.PARSE_ERROR, ER.TRUNCATED_WRONG_VALUE, ER.INVALID_CHARACTER_STRING, ER_WRONG_VALUE)


class MysqlError(Outage):
    """Quotes the server, but for errors whose text may quote a row."""

    def __init__(self, address: MysqlAddress, code: int, text: str) -> None:
        self.code, self.text, self.is_misconfigured = code, text, code in REFUSALS
        shown = "a query was refused" if code in QUOTES_VALUES else masked(text, address.password)
        super().__init__(f"{address}: {shown} (error {code})" + (f"; {REFUSALS[code]}" if code in REFUSALS else ""))


class Session:
    def __init__(self, address: MysqlAddress, timeout: float = QUERY_TIMEOUT) -> None:
        self.address = address
        with self.errors():
            self.connection = pymysql.connect(
                host=address.host,
                port=address.port,
                user=address.user,
                password=address.password.encode(),
                charset="utf8mb4",
                autocommit=None,  # PyMySQL would trust the greeting, which says "on" whatever the default is.
                connect_timeout=min(timeout, CONNECT_TIMEOUT),
                read_timeout=min(timeout, CONNECT_TIMEOUT),
                write_timeout=timeout,
                max_allowed_packet=1 << 30,
                program_name="binsync",
                ssl=tls_context(address.tls),
                ssl_disabled=address.ssl_mode == "disabled",
                defer_connect=True,
            )
            # PyMySQL's own context for `preferred` loads the system's CAs for each connection, and then checks none.
            if address.ssl_mode == "preferred":
                self.connection._ssl_required = False  # type: ignore[attr-defined]
                self.connection.client_flag &= ~CLIENT.SSL
            self.connection.connect()
        self.version: str = self.connection.get_server_info()
        self.mariadb = "MariaDB" in self.version
        try:
            self._set_up()
        except MysqlError:
            self.close()
            raise
        # A server that accepts and then says nothing must fail the login soon, while a query may take long.
        self.connection._read_timeout = timeout  # type: ignore[attr-defined]

    def _set_up(self) -> None:
        self.query("ROLLBACK AND NO CHAIN NO RELEASE")  # init_connect may have begun a transaction.
        self.query(assignments(self.mariadb))
        # READ UNCOMMITTED as the server's default would hand us rows that may be rolled back.
        self.query("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY")

    def query(self, sql: str, arguments: Sequence[object] | None = None) -> tuple[tuple[Any, ...], ...]:
        with self.errors(), self.connection.cursor() as cursor:
            cursor.execute(sql, arguments)
            return tuple(cursor.fetchall())

    def value(self, sql: str, arguments: Sequence[object] | None = None) -> Any:
        return self.query(sql, arguments)[0][0]

    @contextlib.contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except (pymysql.MySQLError, OSError) as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> MysqlError:
        if fault := tls_fault(self.address.tls, error):
            failure = MysqlError(self.address, CR.CR_CONN_HOST_ERROR, fault.text)
            failure.is_misconfigured = fault.is_misconfigured
            return failure
        code, text = error.args if isinstance(error, pymysql.MySQLError) and len(error.args) == 2 else (0, error)
        return MysqlError(self.address, code, str(text) or "the connection is closed")

    def close(self) -> None:
        with contextlib.suppress(pymysql.MySQLError):
            self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
