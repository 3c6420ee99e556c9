"""Real handshakes with each server: what is trusted, what is refused, and what the user is then told."""

import contextlib
import shutil
import socket

import pytest

from binsync.config.urls import mysql_address
from binsync.errors import Outage
from binsync.sandbox import MysqlServer
from binsync.sandbox.server import HOST
from binsync.sinks.opensearch.client import Client as SearchClient
from binsync.sinks.opensearch.config import SearchSink
from binsync.sinks.redis import client as redis_client
from binsync.sinks.redis.config import RedisSink
from binsync.source.server.session import Session
from tests.faults import Proxy, in_background
from tests.security.conftest import PASSWORD, basic_login, url
from tests.security.gateway import Gateway


def greet_mysql(url):
    with Session(mysql_address(url, PASSWORD)) as session:
        return bool(session.query("SHOW SESSION STATUS LIKE 'Ssl_cipher'")[0][1])


def greet_redis(url):
    with contextlib.closing(redis_client.Client(RedisSink(redis=url, password=PASSWORD).login_url())) as client:
        return client.call("ACL", "WHOAMI") == b"app"


def greet_search(url):
    with contextlib.closing(SearchClient(SearchSink(opensearch=url, password=PASSWORD).login_url())) as client:
        return client.call("GET") == {}


GREET = {"mysql": greet_mysql, "rediss": greet_redis, "https": greet_search}


def welcome(request):
    return basic_login(request) or (200, b"{}")


def answer_in_plain_text(listener):
    with listener.accept()[0] as client:
        client.recv(1 << 16)
        client.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")


def refusal(greet, *arguments, **options):
    with pytest.raises(Outage) as caught:
        greet(*arguments, **options)
    assert caught.value.is_misconfigured, caught.value  # So a first start ends, where it would wait out an outage.
    return str(caught.value)


@pytest.fixture(scope="module")
def ports(certificates, secure_mysql, secure_redis):
    with Gateway(certificates, welcome) as gateway:
        yield {"mysql": secure_mysql.port, "rediss": secure_redis.tls_port, "https": gateway.port}


@pytest.fixture(params=GREET)
def scheme(request):
    return request.param


@pytest.fixture
def greet(scheme, ports, certificates):
    return lambda host=HOST, **tls: GREET[scheme](url(scheme, ports[scheme], certificates.query(**tls), host))


def test_a_private_ca_and_a_client_certificate_are_accepted(greet):
    assert greet()
    assert greet(mode="verify_identity")


def test_only_the_named_ca_is_trusted(greet, certificates, monkeypatch):
    assert "not from a trusted CA" in refusal(greet, ca=None, mode="verify_identity")
    monkeypatch.setenv("SSL_CERT_FILE", certificates["ca.pem"])
    assert greet(ca=None, mode="verify_identity")
    assert "name its CA with ssl-ca" in refusal(greet, ca="other-ca.pem")


@pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
def test_rediss_and_https_check_the_ca_and_the_name_unless_told_otherwise(greet, scheme):
    strict = "verify_identity" if scheme == "mysql" else None
    assert "another host name" in refusal(greet, host="localhost", mode=strict)
    assert "not from a trusted CA" in refusal(greet, ca=None, mode=strict)
    assert greet(host="localhost", mode="verify_ca")
    assert greet(host="localhost", ca=None, mode="required")


def test_the_name_of_each_opensearch_host_is_checked_unless_told_otherwise(certificates):
    def both(first, second, mode):
        return url("https", gateway.port, certificates.query(mode=mode), f"{first},{second}")

    with Gateway(certificates, welcome) as gateway, Proxy(None) as down:
        down.cut()
        with pytest.raises(Outage, match=r"localhost:\d+: certificate verify failed: .* another host name"):
            greet_search(both(f"{HOST}:{down.port}", "localhost", "verify_identity"))
        assert greet_search(both(f"localhost:{gateway.port}", HOST, "verify_identity"))
        assert greet_search(both(f"{HOST}:{down.port}", "localhost", "verify_ca"))


@pytest.mark.parametrize(("cert", "key"), [(None, None), ("stranger.pem", "stranger.key")])
def test_a_missing_or_foreign_client_certificate_is_named(greet, cert, key):
    for _ in range(10):  # Under TLS 1.3 the server's refusal races with our first write.
        with pytest.raises(Outage, match="ssl-cert"):
            greet(cert=cert, key=key)


@pytest.mark.parametrize("files", [{"ca": "client.key"}, {"key": "stranger.key"}, {"key": "locked.key"}, {"key": None}])
def test_an_unusable_file_is_named_and_no_passphrase_is_asked_for(greet, files):
    assert f"ssl-{next(iter(files))} can't be loaded" in refusal(greet, **files)


def test_a_renewed_certificate_is_used_without_a_restart(greet, certificates):
    shutil.copy(certificates["other-ca.pem"], certificates["renewed.pem"])
    refusal(greet, ca="renewed.pem")
    shutil.copy(certificates["ca.pem"], certificates["renewed.pem"])
    assert greet(ca="renewed.pem")


def test_redis_without_tls_is_told_from_one_that_is_down(secure_redis, monkeypatch):
    monkeypatch.setattr(redis_client, "CONNECT_TIMEOUT", 0.5)
    monkeypatch.setattr(redis_client, "REPLY_TIMEOUT", 0.5)
    with pytest.raises(Outage, match="its TLS port"):
        greet_redis(url("rediss", secure_redis.port))


def test_an_expired_certificate_and_a_plain_port_are_named(certificates):
    with Gateway(certificates, welcome, own="expired") as expired, socket.create_server((HOST, 0)) as plain:
        assert "has expired" in refusal(greet_search, url("https", expired.port, certificates.query()))
        in_background(answer_in_plain_text, plain)
        assert "doesn't speak TLS" in refusal(greet_search, url("https", plain.getsockname()[1], certificates.query()))


def test_mysql_is_encrypted_by_default_and_never_falls_back_once_told_to_be(secure_mysql):
    def cipher(server, query=""):
        with Session(mysql_address(server.url() + query)) as session:
            return session.query("SHOW SESSION STATUS LIKE 'Ssl_cipher'")[0][1]

    assert cipher(secure_mysql)
    assert not cipher(secure_mysql, "?ssl-mode=disabled")
    with MysqlServer(secure_mysql.version, ["--skip-ssl" if secure_mysql.mariadb else "--tls-version="]) as plain:
        assert not cipher(plain)
        assert "turn TLS on in the server" in refusal(cipher, plain, "?ssl-mode=required")


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_login_goes_neither_where_a_redirect_nor_where_a_proxy_variable_points(certificates, monkeypatch, status):
    with socket.create_server((HOST, 0)) as elsewhere:
        place = f"http://{HOST}:{elsewhere.getsockname()[1]}"
        for name in "http_proxy", "https_proxy", "all_proxy":
            monkeypatch.setenv(name, place)
        monkeypatch.setenv("no_proxy", "")
        with Gateway(certificates, lambda _: (status, b"", ("Location", place))) as gateway:
            with pytest.raises(Outage, match="redirect, which is never followed"):
                greet_search(url("https", gateway.port, certificates.query()))
            assert gateway.refused == ["GET /"]
        elsewhere.setblocking(False)
        with pytest.raises(BlockingIOError):
            elsewhere.accept()
