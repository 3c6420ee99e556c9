"""Redis URLs. Any part of a malformed one may be a password, so no message quotes it."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlencode

from binsync.config.faults import Fault
from binsync.config.url_parts import (
    ENCRYPTED_MODES,
    TLS_PARAMETERS,
    parameters,
    split_hosts,
    tls_of,
    with_found_files,
    with_password,
)
from binsync.net.addresses import Tls

REDIS_FORM = "redis://HOST:6379/0"
SENTINEL_FORM = "redis+sentinel://HOST:26379,HOST:26379/SERVICE/0"
SENTINEL_PARAMETERS = ("sentinel_username", "sentinel_password")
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


def redis_address(url: str) -> RedisAddress:
    has_sentinels = "+sentinel://" in url[:20]
    form, port = (SENTINEL_FORM, 26379) if has_sentinels else (REDIS_FORM, 6379)
    schemes = ("redis", "rediss", "redis+sentinel", "rediss+sentinel")
    every = split_hosts(url, schemes, form)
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
        login="".join(parts.netloc.rpartition("@")[:2]),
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
