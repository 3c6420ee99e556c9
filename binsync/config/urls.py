"""MySQL URLs. Any part of a malformed one may be a password, so no message quotes it."""

import os
from dataclasses import replace
from urllib.parse import unquote

from binsync.config.faults import Fault
from binsync.config.url_parts import (
    ALL_MODES,
    TLS_PARAMETERS,
    TWO_PASSWORDS,
    parameters,
    split,
    tls_of,
    with_found_files,
)
from binsync.net.addresses import MysqlAddress, SslMode

MYSQL_FORM = "mysql://USER@HOST:3306/DATABASE"
PASSWORD_VARIABLE = "MYSQL_PASSWORD"


def mysql_address(url: str, password: str | None = None) -> MysqlAddress:
    parts = split(url, ("mysql", "mariadb"), MYSQL_FORM)
    options = parameters(parts, TLS_PARAMETERS)
    if not parts.username:
        raise Fault("the URL names no user", f"write it as {MYSQL_FORM}")
    if "/" in parts.path[1:]:
        raise Fault("the URL has a `/` after its database", f"write it as {MYSQL_FORM}")
    if parts.password and password:
        raise Fault(*TWO_PASSWORDS)
    # As with the mysql client, a CA is given to be checked against.
    implied: SslMode = "verify_ca" if "ssl-ca" in options else "required" if "ssl-cert" in options else "preferred"
    tls = tls_of(options, implied, ALL_MODES)
    return MysqlAddress(
        host=unquote(parts.hostname or ""),
        port=parts.port or 3306,
        user=unquote(parts.username),
        password=password or unquote(parts.password or ""),
        database=unquote(parts.path[1:]),
        ssl_mode=tls.mode,
        ssl_ca=tls.ca,
        ssl_cert=tls.cert,
        ssl_key=tls.key,
    )


def login_address(url: str) -> MysqlAddress:
    """Of a URL outside a config, whose password may be kept off the command line."""
    address = mysql_address(mysql_url(url))
    return replace(address, password=address.password or os.environ.get(PASSWORD_VARIABLE, ""))


def mysql_url(url: str) -> str:
    return with_found_files(url, mysql_address(url).tls)
