"""Requests to a cluster of OpenSearch or of Elasticsearch.

A request goes on to another host only if it never left, or if it only reads. Of any other failure the caller learns:
a write may yet be applied, and only the caller knows how to void or repeat it.
"""

import functools
import logging
import time
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote

import opensearchpy
import orjson
from urllib3.exceptions import ConnectTimeoutError, NewConnectionError

from binsync.errors import Outage
from binsync.net.aws import NoCredentials
from binsync.net.redaction import basic_token, masked
from binsync.net.tls import UnusableFile, tls_context, tls_fault
from binsync.sinks.opensearch.address import search_address
from binsync.sinks.opensearch.dialects import ELASTIC_TAGLINE, OPENSEARCH, Dialect, Version, identified, mismatch
from binsync.sinks.opensearch.hosts import Hosts
from binsync.sinks.opensearch.signing import Signer

REQUEST_TIMEOUT = 60
LOOKUP_TIMEOUT = 10  # A GET does no work, so a server that has gone silent is soon known.
PROBE_TIMEOUT = 2  # What a silent host costs a new client, if another host answers.
FAILOVER_SECONDS = 15  # No further host is tried after this, or the call could outlast the watchdog's patience.
UNAVAILABLE = 502, 503, 504  # From a node that is cut off from its cluster, or a proxy whose node is gone.
REPEATABLE_POSTS = "_search", "_count", "_mget", "_refresh"  # Not a scroll's next page: a repeat would skip one.
TIMED_OUT, UNAUTHORIZED, FORBIDDEN, NO_SUCH_METHOD = 408, 401, 403, 405
REDIRECTS = range(300, 400)
ERROR_STATUSES = range(300, 600)
PAGE = 1000
Json = dict[str, Any]

# It logs each failed request, and may add the body.
logging.getLogger("opensearch").disabled = True
logging.getLogger("opensearchpy.trace").disabled = True
warnings.simplefilter("ignore", opensearchpy.OpenSearchWarning)  # The server's remarks, which would break JSON logs.
warnings.filterwarnings("ignore", "Unverified HTTPS request")  # Likewise; only ssl-mode=required gives it.


class SearchError(Outage):
    """`status` is 0 where no reply came. The reason is the server's, so bulk requests must leave it out."""

    def __init__(self, server: str, status: int, kind: str, reason: str = "") -> None:
        self.status, self.kind, self.reason = status, kind, reason
        self.is_misconfigured = status == UNAUTHORIZED or kind == "security_exception"
        super().__init__(f"{server}: {kind}" + (f": {reason}" if reason else "") + (f" ({status})" if status else ""))


class Client:
    def __init__(self, url: str, dialect: Dialect = OPENSEARCH, api_key: str | None = None) -> None:
        address = search_address(url)
        self.name, self.tls, self.dialect = f"{dialect.name} at {address.label}", address.tls, dialect
        self.signer = Signer(address.aws_region) if address.aws_region else None
        # The library's own handling fails on a user without a password, and on a password outside Latin-1.
        token = basic_token(address.user, address.password) if address.user or address.password else None
        login = f"ApiKey {api_key}" if api_key else token and f"Basic {token}"
        self.secrets = address.password, token, api_key
        self.login_name = "the API key" if api_key else "the user name or the password"
        self.allows_explicit_index = True  # Until the server refuses a bulk item that names its index.
        try:
            context = tls_context(address.tls) if address.tls else None
        except UnusableFile as error:
            raise self._fault(str(error)) from None
        # This kind of connection follows no redirect, and heeds neither proxy variables nor ~/.netrc.
        self.hosts = Hosts(
            address.hosts,
            use_ssl=bool(context),
            url_prefix=address.prefix,
            connection_class=opensearchpy.Urllib3HttpConnection,
            ssl_context=context,
            http_auth=self.signer,
            headers={"authorization": login} if login else {},
            timeout=REQUEST_TIMEOUT,
            pool_maxsize=8,
        )
        if context and not context.check_hostname:  # urllib3 would check the name itself.
            for connection in self.hosts.by_connection:
                connection.pool.assert_hostname = False

    def about(self, tolerate: Collection[int] = ()) -> Json:
        """The reply to `GET /`. A bare Elasticsearch, such as the sandbox's, lacks the module that gives it."""
        try:
            return self.call("GET", tolerate=tolerate) or {}
        except SearchError as error:
            if error.status != NO_SUCH_METHOD:
                raise
        stats = self.call("GET", "_cluster", "stats", filter_path="cluster_uuid,nodes.versions", tolerate=tolerate)
        if not stats:
            return {}
        return {**stats, "version": {"number": min(stats["nodes"]["versions"])}, "tagline": ELASTIC_TAGLINE}

    def identify(self, tolerate: Collection[int] = ()) -> Version:
        """Raises if the server is the other product, or has a version that we can't serve."""
        about = self.about(tolerate)
        if found := mismatch(self.dialect, about):
            error = self._fault(found[0])
            error.fix = found[1]
            raise error
        return identified(about)[1]

    @functools.cached_property
    def version(self) -> Version:
        """Asked once. An application that only waits for a lane may lack the right to ask."""
        return self.identify(tolerate=[FORBIDDEN])

    def call(
        self, method: str, *path: str, body: Json | bytes | None = None, tolerate: Collection[int] = (), **query: object
    ) -> Any:
        """The reply; None for a status that is tolerated. Retrying is the caller's business."""
        status, text = self.exchange(method, path, query, orjson.dumps(body) if isinstance(body, dict) else body)
        return None if status in tolerate else self.reply(status, text, with_reason=not isinstance(body, bytes))

    def reply(self, status: int, text: str, with_reason: bool) -> Json:
        """Of an `exchange`. Raises if it is a refusal."""
        reply = parsed(text)
        if status in ERROR_STATUSES:
            raise self._refusal(status, reply or {}, with_reason)
        if reply is None:
            raise SearchError(self.name, 0, f"the reply is not {self.dialect.name}'s; is this its HTTP port?")
        return reply

    def read(self, method: str, *path: str, body: Json | bytes | None = None, **query: Any) -> Any:
        """As `call`, from a copy of each shard that has every acknowledged write."""
        query |= self.dialect.preference()
        return self.call(method, *path, body=body, **query)

    def exchange(
        self, method: str, path: Sequence[str], query: Mapping[str, object], body: bytes | None
    ) -> tuple[int, str]:
        """A reply's status and text, whatever they are. It raises if none came."""
        target = "/" + "/".join(quote(part, safe=",*") for part in path)
        options = {name: str(value).lower() if isinstance(value, bool) else value for name, value in query.items()}
        timeout = LOOKUP_TIMEOUT if method == "GET" else None
        is_repeatable = method == "GET" or (method == "POST" and path[-1] in REPEATABLE_POSTS)
        failures: dict[opensearchpy.Connection, SearchError] = {}
        slow: list[opensearchpy.Connection] = []
        refusal = None
        for connection, patience in self._attempts(slow):
            is_sent, reply = False, (0, "")
            try:
                if self.hosts.is_in_doubt(connection):  # A write that a silent host has taken can go nowhere else.
                    reply = send(connection, "GET", "/", {}, None, patience)
                if reply[0] not in UNAVAILABLE:
                    is_sent = True
                    reply = send(connection, method, target, options, body, timeout)
            except opensearchpy.ConnectionError as error:
                if isinstance(error.info, NoCredentials):
                    raise self._fault(str(error.info)) from None
                self.hosts.mark_dead(connection)
                failures[connection] = self._no_reply(error)
                if is_sent and not is_repeatable and not never_connected(error):
                    raise self._joined({connection: failures[connection]}) from None
                if not is_sent and is_timeout(error):
                    slow.append(connection)
                continue
            if reply[0] not in UNAVAILABLE:
                self.hosts.mark_live(connection)
                return reply
            self.hosts.mark_dead(connection)
            refusal = reply
            if is_sent and not is_repeatable:
                break
        if refusal:
            return refusal
        raise self._joined(failures)

    def _attempts(self, slow: list[opensearchpy.Connection]) -> Iterator[tuple[opensearchpy.Connection, float]]:
        """Hosts, and how long each may take over a probe. Those that the caller finds `slow` get a second chance."""
        deadline = time.monotonic() + FAILOVER_SECONDS
        for connection in self.hosts.in_turn():
            yield connection, PROBE_TIMEOUT
            if time.monotonic() > deadline:
                return
        for connection in slow.copy():
            yield connection, LOOKUP_TIMEOUT
            if time.monotonic() > deadline:
                return

    def _no_reply(self, error: opensearchpy.ConnectionError) -> SearchError:
        if isinstance(error, opensearchpy.ConnectionTimeout):
            return SearchError(self.name, TIMED_OUT, "no reply in time")
        if fault := tls_fault(self.tls, error):
            return self._fault(*fault)
        return SearchError(self.name, 0, f"no reply ({type(error.info).__name__})")

    def _joined(self, failures: dict[opensearchpy.Connection, SearchError]) -> SearchError:
        """With several hosts, it says which failed in what way."""
        hosts, errors = self.hosts.by_connection, failures.values()
        text = "; ".join(
            f"{hosts[connection].label}: {error.kind}" if len(hosts) > 1 else error.kind
            for connection, error in failures.items()
        )
        status = TIMED_OUT if any(error.status == TIMED_OUT for error in errors) else 0
        return self._fault(text, all(error.is_misconfigured for error in errors), status)

    def _refusal(self, status: int, reply: Json, with_reason: bool) -> SearchError:
        error = reply.get("error")
        if status == UNAUTHORIZED:
            return SearchError(self.name, status, f"{self.login_name} is wrong or missing")
        if status in REDIRECTS:
            return SearchError(self.name, status, "it answers with a redirect, which is never followed; give that URL")
        if isinstance(error, dict) and "type" in error:
            reason = self.reason(error) if with_reason else ""
            return SearchError(self.name, status, self.masked(str(error["type"])), reason)
        if status == FORBIDDEN and self.signer:
            advice = "check aws-region, the credentials, this machine's clock and the domain's access policy"
            return self._fault(f"AWS refuses the signed request; {advice}", status=status)
        return SearchError(self.name, status, "the request was refused")  # By a proxy.

    def _fault(self, text: str, is_misconfigured: bool = True, status: int = 0) -> SearchError:
        error = SearchError(self.name, status, text)
        error.is_misconfigured = is_misconfigured
        return error

    def masked(self, text: str) -> str:
        return masked(text, *self.secrets, self.signer.token if self.signer else None)

    def reason(self, error: Json) -> str:
        """That of the error and those of its causes, each said once."""
        own = self.masked(str(error.get("reason") or error.get("type")))[:500]
        deeper = self.reason(error["caused_by"]) if isinstance(error.get("caused_by"), dict) else ""
        return own if deeper in own else f"{own}: {deeper}"

    def search(self, index: str, body: Json, shard: int | None = None) -> list[Json]:
        hits: list[Json] = self._search(index, body, **self.dialect.preference(shard))["hits"]["hits"]
        return hits

    def scroll(self, index: str, body: Json) -> Iterator[list[Json]]:
        reply = self._search(index, {"size": PAGE, "sort": ["_doc"], **body}, scroll="5m")
        while hits := reply["hits"]["hits"]:
            yield hits
            reply = self.call("POST", "_search", "scroll", body={"scroll": "5m", "scroll_id": reply["_scroll_id"]})
            self.require_every_shard(reply)
        self.call("DELETE", "_search", "scroll", body={"scroll_id": reply["_scroll_id"]}, tolerate=[404])

    def _search(self, index: str, body: Json, **query: object) -> Any:
        """A short result would be taken for the whole: no shard may be missing, and no replica may answer late."""
        query = {"allow_partial_search_results": False} | self.dialect.preference() | query
        return self.call("POST", index, "_search", body=body, tolerate=(), **query)

    def refresh(self, index: str) -> None:
        self.require_every_shard(self.call("POST", index, "_refresh"))

    def require_every_shard(self, reply: Json) -> None:
        if reply["_shards"]["failed"]:
            raise SearchError(self.name, 0, "a shard did not answer")

    def identities(self, names: list[str]) -> dict[str, str]:
        """Of each index that these names or aliases stand for. Deleting or restoring an index changes it."""
        found = self.settings(names, "index.uuid,index.history.uuid")
        return {index: " ".join(sorted(values.values())) for index, values in found.items()}

    def settings(self, names: list[str], wanted: str) -> dict[str, Json]:
        """An index that has none of those wanted is left out."""
        found: dict[str, Json] = {}
        for first in range(0, len(names), 5):  # A request line has 4 KB.
            path = ",".join(names[first : first + 5]), "_settings", wanted
            reply = self.call("GET", *path, flat_settings=True, ignore_unavailable=True)
            found |= {index: entry["settings"] for index, entry in reply.items() if entry["settings"]}
        return found

    def close(self) -> None:
        self.hosts.close()


def send(
    connection: opensearchpy.Connection,
    method: str,
    target: str,
    query: Json,
    body: bytes | None,
    timeout: float | None,
) -> tuple[int, str]:
    status, _, text = connection.perform_request(method, target, query, body, timeout=timeout, ignore=ERROR_STATUSES)
    return status, text


def never_connected(error: opensearchpy.ConnectionError) -> bool:
    """To urllib3, a refused connection and an unknown name are kinds of this too."""
    return isinstance(error.info, ConnectTimeoutError)


def is_timeout(error: opensearchpy.ConnectionError) -> bool:
    is_refused = isinstance(error.info, NewConnectionError)
    return isinstance(error, opensearchpy.ConnectionTimeout) or (never_connected(error) and not is_refused)


def parsed(text: str) -> Json | None:
    try:
        reply = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    return reply if isinstance(reply, dict) else None
