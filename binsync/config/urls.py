"""The URLs of the source and the sinks. Any part of a malformed one may be a password, so no message quotes it."""

import importlib.util
import os
import re
from dataclasses import dataclass, field, replace
from urllib.parse import quote, unquote, urlencode

from binsync.config.faults import Fault
from binsync.config.url_parts import (
    ALL_MODES,
    ENCRYPTED_MODES,
    TLS_PARAMETERS,
    TWO_PASSWORDS,
    parameters,
    split,
    tls_of,
    with_password,
)
from binsync.config.variables import config_folder
from binsync.net.addresses import MysqlAddress, SearchAddress, SslMode, Tls

MYSQL_FORM = "mysql://USER@HOST:3306/DATABASE"
REDIS_FORM = "redis://HOST:6379/0"
SENTINEL_FORM = "redis+sentinel://HOST:26379,HOST:26379/SERVICE/0"
SENTINEL_PARAMETERS = ("sentinel_username", "sentinel_password")
SEARCH_FORM = "https://HOST:9200"
MOST_NODES = 100
PASSWORD_VARIABLE = "MYSQL_PASSWORD"

Node = tuple[str, int]


@dataclass(frozen=True)
class RedisAddress:
    nodes: list[Node]  # One server; seeds of a Cluster; or Sentinels, if there is a service.
    service: str
    scheme: str
    login: str = field(repr=False)  # As in the URL, with its `@`.
    rest: str  # The database and the TLS parameters.
    tls: Tls | None
    sentinel_username: str | None
    sentinel_password: str | None = field(repr=False)

    @property
    def listing(self) -> str:
        return ",".join(f"{host}:{port}" for host, port in self.nodes)

    def url_of(self, node: Node) -> str:
        host, port = node
        return f"{self.scheme}://{self.login}{f'[{host}]' if ':' in host else host}:{port}{self.rest}"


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


def redis_address(url: str) -> RedisAddress:
    has_sentinels = "+sentinel://" in url[:20]
    form, port = (SENTINEL_FORM, 26379) if has_sentinels else (REDIS_FORM, 6379)
    # Each host is checked as a URL of its own.
    start, hosts, end = re.findall(r"\A(.*?//(?:[^/?#]*@)?|)([^/?#]*)(.*)", url, re.DOTALL)[0]
    schemes = ("redis", "rediss", "redis+sentinel", "rediss+sentinel")
    every = [split(start + host + end, schemes, form) for host in hosts.split(",", MOST_NODES - 1)]
    parts, scheme = every[0], every[0].scheme.partition("+")[0]
    options = parameters(parts, TLS_PARAMETERS * (scheme == "rediss") + SENTINEL_PARAMETERS * has_sentinels)
    service, _, database = parts.path[1:].partition("/") if has_sentinels else ("", "", parts.path[1:])
    if has_sentinels and not service:
        raise Fault("the URL doesn't name the service that the Sentinels watch", f"write it as {form}")
    # The client would take any other path for database 0.
    if not re.fullmatch(r"[0-9]{0,9}", database):
        raise Fault("the URL's path is not the number of a Redis database", f"write it as {form}")
    tls_query = urlencode({name: options[name] for name in TLS_PARAMETERS if name in options}, quote_via=quote)
    return RedisAddress(
        nodes=[(unquote(each.hostname or ""), each.port or port) for each in every],
        service=unquote(service),
        scheme=scheme,
        login=start.partition("//")[2],
        rest=f"/{database}?{tls_query}",
        tls=tls_of(options, "verify_identity", ENCRYPTED_MODES) if scheme == "rediss" else None,
        sentinel_username=options.get("sentinel_username"),
        sentinel_password=options.get("sentinel_password"),
    )


def redis_url(url: str) -> str:
    return with_found_files(url, redis_address(url).tls)


def redis_login_url(url: str, password: str | None, sentinel_password: str | None) -> str:
    if sentinel_password:
        address = redis_address(url)
        if not address.service:
            raise Fault("`sentinel_password` has no effect on a URL without Sentinels", "use `password`")
        if address.sentinel_password:
            raise Fault("sentinel_password is given both in the URL and beside it", "remove one of them")
        url += f"{'&' if '?' in url else '?'}sentinel_password={quote(sentinel_password, safe='')}"
    return with_password(url, password)


def search_address(url: str) -> SearchAddress:
    parts = split(url, ("http", "https"), SEARCH_FORM)
    has_tls, host = parts.scheme == "https", parts.hostname or ""
    options = parameters(parts, (*TLS_PARAMETERS * has_tls, "aws-region"))
    if re.search(r"\.aoss(-fips)?\.(.*\.)?(amazonaws\.com(\.cn)?|on\.aws)\.?$", host):
        cause = "OpenSearch Serverless has no refresh and no scroll API, which binsync needs to keep an index right"
        raise Fault(cause, "use a domain of Amazon OpenSearch Service")
    region = options.get("aws-region")
    if region and not re.fullmatch(r"[a-z]+(-[a-z]+)+-[0-9]+", region):
        raise Fault("the URL's aws-region is not the code of a region", "write it as aws-region=eu-west-1")
    if region and (parts.username or parts.password):
        raise Fault("a request can't carry both a password and an AWS signature", "remove the login, or aws-region")
    return SearchAddress(
        host=host,
        port=parts.port or (443 if has_tls else 80),
        prefix=parts.path.rstrip("/"),
        user=unquote(parts.username or ""),
        password=unquote(parts.password or ""),
        tls=tls_of(options, "verify_identity", ENCRYPTED_MODES) if has_tls else None,
        aws_region=region,
        listing=parts.netloc.rpartition("@")[2],
    )


def search_url(url: str) -> str:
    address = search_address(url)
    url = with_found_files(url, address.tls)
    if address.aws_region and not importlib.util.find_spec("botocore"):
        fix = "run `pip install '.[aws]'` in binsync's source folder"
        raise Fault("aws-region needs botocore, from the `aws` extra", fix)
    return url


def search_login_url(url: str, password: str | None) -> str:
    url = with_password(url, password)
    if password and not search_address(url).user:
        raise Fault("there is a `password`, but the URL names no user", "write it as https://USER@HOST:9200")
    return url


def with_found_files(url: str, tls: Tls | None) -> str:
    """The URL with absolute paths. Links stay, since a renewal may point them elsewhere.

    Only as the config is loaded: a file that goes missing later, while it is renewed, is an outage.
    """
    for name, given in {"ssl-ca": tls.ca, "ssl-cert": tls.cert, "ssl-key": tls.key}.items() if tls else ():
        if not given:
            continue
        path = str(config_folder.get().absolute() / given)
        if not os.path.isfile(path):
            fix = "give the path of a PEM file; in a config, a relative path starts at the config's folder"
            raise Fault(f"there is no file where the URL's {name} points", fix)
        if not os.access(path, os.R_OK):
            raise Fault(f"the file of the URL's {name} can't be read", "let the user that runs binsync read it")
        if not os.path.isabs(given):
            url = with_path(url, name, path)
    return url


def with_path(url: str, name: str, path: str) -> str:
    try:
        pair = f"{name}={quote(path)}"
    except UnicodeError:
        raise Fault(f"the URL's {name} is in a folder whose name is not UTF-8", "rename the folder") from None
    start, _, query = url.partition("?")
    return f"{start}?" + "&".join(pair if each.startswith(f"{name}=") else each for each in query.split("&"))
