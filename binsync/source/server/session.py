"""One connection to MySQL, set up so that no server default changes what a query returns."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import pymysql
from pymysql.constants import CLIENT, COMMAND, CR, ER

from binsync.errors import Outage
from binsync.net import aws
from binsync.net.addresses import MysqlAddress
from binsync.net.redaction import masked
from binsync.net.tls import tls_context, tls_fault
from binsync.source.server.releases import product_of, release_of, upgrade_for
from binsync.source.server.session_variables import assignments

CONNECT_TIMEOUT = 5
QUERY_TIMEOUT = 60
PACKET_HEAD = 4
ER_WRONG_VALUE = 1525
ER_SECURE_TRANSPORT_REQUIRED = 3159
# Errors of the login, with what their text leaves unsaid. An account's REQUIRE clause is refused as a password is.
REFUSALS = {
    ER.ACCESS_DENIED_ERROR: "check the password, and ssl-cert if the account requires a certificate",
    ER_SECURE_TRANSPORT_REQUIRED: "remove ssl-mode=disabled from the URL",
    CR.CR_SSL_CONNECTION_ERROR: "turn TLS on in the server, or lower the URL's ssl-mode",
    CR.CR_AUTH_PLUGIN_CANNOT_LOAD: "give the account caching_sha2_password, or on MariaDB ed25519",
}
IAM_REFUSALS = REFUSALS | {
    ER.ACCESS_DENIED_ERROR: (
        "check aws-region, this machine's clock, the identity's rds-db:connect, that the account uses "
        "AWSAuthenticationPlugin, and that the host is the endpoint's own name"
    ),
    CR.CR_SSL_CONNECTION_ERROR: "turn TLS on in the server, as an IAM token is not sent without it",
}
# By the names of their client sides.
LOGIN_PLUGINS = (
    b"caching_sha2_password",
    b"sha256_password",
    b"mysql_native_password",
    b"mysql_clear_password",
    b"client_ed25519",
    b"dialog",
)
QUOTES_VALUES = (ER.PARSE_ERROR, ER.TRUNCATED_WRONG_VALUE, ER.INVALID_CHARACTER_STRING, ER_WRONG_VALUE)


class MysqlError(Outage):
    """Quotes the server, but for errors whose text may quote a row."""

    def __init__(self, address: MysqlAddress, code: int, text: str) -> None:
        refusals = IAM_REFUSALS if address.aws_region else REFUSALS
        self.code, self.text, self.is_misconfigured = code, text, code in refusals
        shown = "a query was refused" if code in QUOTES_VALUES else masked(text, address.password)
        super().__init__(f"{address}: {shown} (error {code})" + (f"; {refusals[code]}" if code in refusals else ""))


class Connection(pymysql.Connection):
    unanswered = ""  # A query that was sent, and whose rows have yet to be read.
    last_answer: tuple[bytes, list[bytes]] | None = None  # Its bytes after the first packet, and its rows.

    def read_answer(self) -> list[bytes]:
        """Each commit's visibility gets the same answer, so one that repeats the last isn't parsed again."""
        read_packet: Callable[[], Any] = self._read_packet
        self.unanswered = ""
        if read_packet().is_ok_packet():
            return []
        arrived = (stream := self._rfile).peek()  # type: ignore[attr-defined]
        if self.last_answer and arrived == self.last_answer[0]:
            stream.read(len(arrived))
            return self.last_answer[1]
        size, parts = 0, (list[bytes](), list[bytes]())  # The columns, and the rows.
        for part in parts:
            while not (packet := read_packet()).is_eof_packet():
                part.append(packet.get_all_data())
            size += sum(PACKET_HEAD + len(each) for each in (*part, packet.get_all_data()))
        self.last_answer = (arrived, parts[1]) if size == len(arrived) else None
        return parts[1]

    def _execute_command(self, command: int, sql: str | bytes) -> None:
        if self.unanswered:
            self.read_answer()
        super()._execute_command(command, sql)  # type: ignore[misc]

    def _process_auth(self, plugin_name: bytes, *arguments: object) -> Any:
        """PyMySQL crashes on some plugins that it lacks."""
        if plugin_name not in LOGIN_PLUGINS:
            cause = f"binsync doesn't support the account's login plugin, {plugin_name.decode(errors='replace')}"
            raise pymysql.OperationalError(CR.CR_AUTH_PLUGIN_CANNOT_LOAD, cause)
        return super()._process_auth(plugin_name, *arguments)  # type: ignore[misc]


def login_secret(address: MysqlAddress) -> str:
    """A token lasts for 15 minutes, so each connection gets a new one."""
    if not address.aws_region:
        return address.password
    try:
        return aws.rds_token(address.host, address.port, address.user, address.aws_region)
    except aws.NoCredentials as error:
        failure = Outage(f"{address}: {error}")
        failure.is_misconfigured = True
        raise failure from None


class Session:
    def __init__(self, address: MysqlAddress, timeout: float = QUERY_TIMEOUT) -> None:
        self.address, self.secret = address, login_secret(address)
        with self.errors():
            self.connection = Connection(
                host=address.host,
                port=address.port,
                user=address.user,
                password=self.secret.encode(),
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
        try:
            self._set_up()
        except MysqlError:
            self.close()
            raise
        # A server that accepts and then says nothing must fail the login soon, while a query may take long.
        self.connection._read_timeout = timeout  # type: ignore[attr-defined]

    def _set_up(self) -> None:
        self.query("ROLLBACK AND NO CHAIN NO RELEASE")  # init_connect may have begun a transaction.
        # A proxy greets with a version and a thread of its own, and ProxySQL also answers a bare SELECT @@version.
        ((version, thread_id),) = self.query("SELECT @@global.version, CONNECTION_ID() LIMIT 1")
        self.version: str = version
        self.thread_id: int = thread_id
        self.mariadb = product_of(version) == "MariaDB"
        try:
            self.query(assignments(self.mariadb, release_of(version)))
        except MysqlError as error:
            if fix := upgrade_for(version):  # It lacks a variable or a collation.
                error = MysqlError(self.address, error.code, f"version {version} is too old; {fix}")
                error.is_misconfigured = True
            raise error from None

    def query(self, sql: str, arguments: Sequence[object] | None = None) -> tuple[tuple[Any, ...], ...]:
        with self.errors(), self.connection.cursor() as cursor:
            cursor.execute(sql, arguments)
            return tuple(cursor.fetchall())

    def value(self, sql: str, arguments: Sequence[object] | None = None) -> Any:
        return self.query(sql, arguments)[0][0]

    def variables(self, names: Sequence[str]) -> dict[str, str]:
        """Those of these global variables that the server has."""
        return dict(self.query("SHOW GLOBAL VARIABLES WHERE Variable_name IN %s", [names]))

    def is_read_only(self) -> bool:
        return self.value("SELECT @@global.read_only") not in (0, "OFF")

    def send(self, sql: str) -> None:
        """Starts a query, whose rows `raw_rows` then gives. They are dropped if another query comes first."""
        try:
            self.connection._execute_command(COMMAND.COM_QUERY, sql)
        except (pymysql.MySQLError, OSError) as error:
            raise self.failure(error) from None
        self.connection.unanswered = sql

    def raw_rows(self, sql: str, timeout: float) -> list[bytes]:
        """Each row's packet, unparsed. PyMySQL's parsing of the columns takes longer than a small query does."""
        connection: Any = self.connection
        if connection.unanswered != sql:
            self.send(sql)
        usual, connection._read_timeout = connection._read_timeout, timeout
        try:
            return self.connection.read_answer()
        except (pymysql.MySQLError, OSError) as error:
            raise self.failure(error) from None
        finally:
            connection._read_timeout = usual

    @contextlib.contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except (pymysql.MySQLError, OSError) as error:
            raise self.failure(error) from None

    def failure(self, error: Exception) -> MysqlError:
        if fault := tls_fault(self.address.tls, error):
            failure = MysqlError(self.address, CR.CR_CONN_HOST_ERROR, fault.text)
            failure.is_misconfigured = fault.is_misconfigured
            return failure
        code, text = error.args if isinstance(error, pymysql.MySQLError) and len(error.args) == 2 else (0, error)
        if self.address.aws_region and code == ER.ACCESS_DENIED_ERROR:
            aws.kept_credentials.cache_clear()  # The keys in a file may have been replaced.
            text = masked(str(text), self.secret)
        return MysqlError(self.address, code, str(text) or "the connection is closed")

    def close(self) -> None:
        with contextlib.suppress(pymysql.MySQLError):
            self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
