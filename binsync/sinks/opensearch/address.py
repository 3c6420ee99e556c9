"""OpenSearch URLs. Any part of a malformed one may be a password, so no message quotes it."""

import importlib.util
import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from binsync.config.faults import Fault
from binsync.config.url_parts import (
    ENCRYPTED_MODES,
    TLS_PARAMETERS,
    parameters,
    split,
    tls_of,
    with_found_files,
    with_password,
)
from binsync.net.addresses import Tls

SEARCH_FORM = "https://HOST:9200"


@dataclass(frozen=True)
class SearchAddress:
    host: str
    port: int
    prefix: str
    user: str
    password: str = field(repr=False)
    tls: Tls | None
    aws_region: str | None
    listing: str  # The host and any port, as the URL has them.

    def __str__(self) -> str:
        return f"OpenSearch at {self.listing}"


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
