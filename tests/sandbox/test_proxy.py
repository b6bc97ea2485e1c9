import socket

import pytest

from tests.support import wait_until


@pytest.fixture
def link(valkey, proxy):
    return proxy(valkey.port)


@pytest.fixture
def connect(link, valkey):
    def authenticated():
        client = socket.create_connection((link.host, link.port), timeout=30)
        client.sendall(f"AUTH {valkey.password}\r\n".encode())
        assert client.recv(100) == b"+OK\r\n"
        return client

    return authenticated


def test_a_lost_answer_still_had_its_effect(link, connect, valkey):
    link.lose_answers(to=b"INCR")
    with connect() as client:
        client.sendall(b"INCR n\r\n")
        assert client.recv(100) == b""
    with connect() as client:
        client.sendall(b"INCR n\r\n")
        assert client.recv(100) == b":2\r\n"


def test_a_stall_holds_the_rest_back_until_healed(link, connect):
    with connect() as client:
        link.stall(after=len(b"PING\r\n+PO"))
        client.sendall(b"PING\r\n")
        wait_until(lambda: link.stalled)
        assert client.recv(100) == b"+PO"
        link.heal()
        assert client.recv(100) == b"NG\r\n"


def test_refusing_closes_old_and_new_connections_until_healed(link, connect):
    with connect() as old:
        link.refuse()
        assert old.recv(100) == b""
    with socket.create_connection((link.host, link.port), timeout=30) as new:
        assert new.recv(100) == b""
    link.heal()
    connect().close()
