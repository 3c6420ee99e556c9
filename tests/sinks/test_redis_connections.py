"""A connection that has just answered is used again untested, and no other."""

import contextlib
import multiprocessing
import sys

import pytest

from binsync.errors import Outage
from binsync.sinks.redis import connections
from binsync.sinks.redis.client import Client
from tests.faults import eventually


@pytest.fixture
def client(redis_server):
    with contextlib.closing(Client(redis_server.url)) as client:
        yield client


def is_connected(redis_server, number):
    return number in {int(each["id"]) for each in redis_server.client.client_list()}


@pytest.mark.parametrize("trusted", [0, 1000])
def test_one_connection_serves_all_calls_and_ends_with_the_client(redis_server, client, monkeypatch, trusted):
    monkeypatch.setattr(connections, "TRUSTED_SECONDS", trusted)
    (number,) = {client.call("CLIENT", "ID") for _ in range(5)}
    client.pool.disconnect(inuse_connections=False)
    eventually(lambda: not is_connected(redis_server, number))


def test_one_that_the_server_closed_while_it_was_idle_is_replaced(redis_server, client, monkeypatch):
    monkeypatch.setattr(connections, "TRUSTED_SECONDS", 0)
    redis_server.client.client_kill_filter(_id=client.call("CLIENT", "ID"))
    assert client.call("ECHO", "again") == b"again"


def test_one_that_ends_while_it_is_trusted_gives_a_single_outage(redis_server, client, monkeypatch):
    monkeypatch.setattr(connections, "TRUSTED_SECONDS", 1000)
    redis_server.client.client_kill_filter(_id=client.call("CLIENT", "ID"))
    with pytest.raises(Outage):
        client.call("ECHO", "lost")
    assert client.call("ECHO", "again") == b"again"


def test_a_forked_process_gets_a_connection_of_its_own(client, monkeypatch):
    monkeypatch.setattr(connections, "TRUSTED_SECONDS", 1000)
    number = client.call("CLIENT", "ID")
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(client.call("CLIENT", "ID") == number))
    child.start()
    child.join()
    assert (child.exitcode, client.call("CLIENT", "ID")) == (0, number)


def test_no_reply_is_left_for_the_next_call_after_an_error(client, monkeypatch):
    monkeypatch.setattr(connections, "TRUSTED_SECONDS", 1000)
    with pytest.raises(Outage):
        client.call_all([("ECHO", "first"), ("NONSENSE",), ("ECHO", "unread")])
    assert client.call("ECHO", "next") == b"next"
