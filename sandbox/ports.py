"""Ports on the loopback address, the only one that the sandbox listens on."""

import random
import socket

HOST = "127.0.0.1"
# Below the range that the kernel gives to outgoing connections, one of which could otherwise
# take a server's port while the server restarts.
CHOICES = range(15000, 32000)

_handed_out: set[int] = set()


def free_port(preferred: int | None = None) -> int:
    """`preferred` if it is free, else another. No port is handed out twice."""
    port = preferred
    while port is None or port in _handed_out or not is_free(port):
        port = random.SystemRandom().choice(CHOICES)
    _handed_out.add(port)
    return port


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True
