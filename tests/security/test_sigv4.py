"""AWS signatures, checked by a verifier that shares no code with botocore."""

import contextlib
import datetime
import hashlib
import hmac
import json
import re
import sys
from urllib.parse import parse_qsl, quote

import pytest

from binsync.config.faults import Fault
from binsync.errors import Outage
from binsync.sandbox.server import HOST
from binsync.sinks.opensearch.address import search_url
from binsync.sinks.opensearch.client import Client
from tests.agent import documents
from tests.faults import Proxy
from tests.security.conftest import MARK
from tests.security.gateway import Gateway

REGION = "eu-west-1"
KEYS = {name: (f"secret/{name}+{MARK}", f"token/{name}+{MARK}=") for name in ("FIRST", "SECOND")}
AUTHORIZATION = r"AWS4-HMAC-SHA256 Credential=(\w+)/\S+, SignedHeaders=(\S+), Signature=(\w+)"


def digest(data):
    return hashlib.sha256(data).hexdigest()


def signer_of(request):
    """The id of the key that signed all of this request, if one did."""
    key_id, signed, signature = re.fullmatch(AUTHORIZATION, request.headers["Authorization"]).groups()
    (secret, token), time = KEYS[key_id], request.headers["X-Amz-Date"]
    path, _, query = request.path.partition("?")
    pairs = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in parse_qsl(query, True))
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in signed.split(";"))
    canonical = request.command, quote(path), "&".join(map("=".join, pairs)), headers, signed, digest(request.body)
    scope, key = (time[:8], REGION, "es", "aws4_request"), f"AWS4{secret}".encode()
    text = "\n".join(["AWS4-HMAC-SHA256", time, "/".join(scope), digest("\n".join(canonical).encode())])
    for part in *scope, text:
        key = hmac.digest(key, part.encode(), "sha256")
    covers_all = {"host", "x-amz-date", "x-amz-security-token"} <= set(signed.split(";"))
    return (
        key_id if key.hex() == signature and covers_all and request.headers["X-Amz-Security-Token"] == token else None
    )


def unless_signed(request):
    """As AWS does, it quotes the request's headers."""
    if "Authorization" not in request.headers or not signer_of(request):
        return 403, json.dumps({"message": str(request.headers)}).encode()
    return None


@pytest.fixture
def give_key(monkeypatch):
    def give(key_id, minutes=600):
        expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(minutes=minutes)
        names = "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "CREDENTIAL_EXPIRATION"
        for name, value in zip(names, [key_id, *KEYS[key_id], expiry.isoformat()], strict=True):
            monkeypatch.setenv(f"AWS_{name}", value)

    return give


@pytest.fixture
def domain(certificates):
    @contextlib.contextmanager
    def open_domain(refusal, target_port=None):
        with Gateway(certificates, refusal, target_port, wants_certificate=False) as gateway:
            query = certificates.query(cert=None, key=None)
            gateway.url = f"https://{HOST}:{gateway.port}{query}&aws-region={REGION}"
            yield gateway

    return open_domain


def test_every_request_of_every_kind_is_signed(db, agent, opensearch, domain, give_key):
    give_key("FIRST")
    db.sql("CREATE TABLE t (id VARCHAR(9) PRIMARY KEY, v INT); INSERT INTO t VALUES ('a/b é', 1), ('c', 2)")
    rules = {"t": {"table": "t", "fields": "*", "to": [{"sink": "search", "index": "t"}]}}
    with domain(unless_signed, opensearch.port) as gateway:
        agent.configure(rules, sinks={"search": {"opensearch": gateway.url}})
        with agent.running():
            db.sql("DELETE FROM t WHERE id = 'c'")
            agent.call("reindex", "t")
            agent.call("verify")
    assert documents(opensearch, "t") == {"a/b é": {"id": "a/b é", "v": 1}}
    assert not gateway.refused
    for kind in "/_bulk?", "/_mget", "/_search?", "/_aliases", "*", "DELETE ":
        assert any(kind in request for request in gateway.forwarded), kind
    assert MARK not in agent.log


def test_credentials_are_renewed_before_they_expire(domain, give_key):
    with domain(lambda request: (200, json.dumps({"by": signer_of(request)}).encode())) as gateway:
        give_key("FIRST", minutes=5)
        client = Client(gateway.url)
        assert client.call("GET", "a,b*", "_doc", "shard/cache@host:1") == {"by": "FIRST"}
        give_key("SECOND")
        assert client.call("POST", "t", "_bulk", body=b"{}\n", filter_path="items.*,errors") == {"by": "SECOND"}


def test_a_request_is_signed_for_the_host_that_gets_it(domain, give_key):
    with domain(lambda request: unless_signed(request) or (200, b"{}")) as gateway, Proxy(None) as down:
        down.cut()
        give_key("FIRST")
        assert Client(gateway.url.replace("//", f"//{HOST}:{down.port},", 1)).call("PUT", "t", body={}) == {}


def test_each_failure_names_its_fix_and_no_credential(domain, give_key, monkeypatch):
    def failure(url):
        with pytest.raises(Outage) as caught:
            Client(url).call("GET")
        assert MARK not in str(caught.value)
        return str(caught.value)

    def echo(request):
        return 500, json.dumps({"error": {"type": "x", "reason": request.headers["X-Amz-Security-Token"]}}).encode()

    with domain(unless_signed) as gateway, domain(echo) as echoing:
        assert "there are no AWS credentials; set AWS_ACCESS_KEY_ID" in failure(gateway.url)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "FIRST")
        assert "can't be loaded (PartialCredentialsError)" in failure(gateway.url)
        assert not gateway.refused  # Nothing went out unsigned.
        give_key("FIRST")
        assert "check aws-region" in failure(gateway.url.replace(REGION, "us-east-1"))
        assert "x: *** (500)" in failure(echoing.url)


def test_a_missing_botocore_is_named_with_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore", None)
    with pytest.raises(Fault, match=r"\.\[aws\]"):
        search_url(f"https://search?aws-region={REGION}")
