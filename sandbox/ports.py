"""Ports on the loopback address, the only one that the sandbox listens on."""

import random
import socket

HOST = "127.0.0.1"
# Below the range that the kernel gives to outgoing connections, one of which could otherwise
# take a server's port while the server restarts.
CHOICES = range(15000, 32000)

_handed_out: set[int] = set()
_claims: list[socket.socket] = []


def free_port(preferred: int | None = None) -> int:
    """`preferred` if it is free, else another. No port is handed out twice."""
    port = preferred if preferred and _claim(preferred) else None
    while port is None or port in _handed_out or not _is_free(port):
        port = random.SystemRandom().choice(CHOICES)
    _handed_out.add(port)
    return port


def _claim(port: int) -> bool:
    """Two sandboxes that start together would both find 8000 free, long before either listens.

    So each first takes the UDP port of that number, and keeps it until it exits.
    """
    claim = socket.socket(type=socket.SOCK_DGRAM)
    try:
        claim.bind((HOST, port))
    except OSError:
        claim.close()
        return False
    _claims.append(claim)
    return True


def _is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True
