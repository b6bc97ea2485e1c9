"""A TCP proxy on loopback that fails as networks do."""

import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Self

from sandbox.ports import HOST

Direction = Literal["up", "down"]


@dataclass(eq=False)
class _Link:
    client: socket.socket
    server: socket.socket
    losing_answer: bool = False

    def cut(self) -> None:
        for end in (self.client, self.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Proxy:
    """Listens on `port` and passes bytes "up" to the server on `target` and "down" from it."""

    host = HOST

    def __init__(self, target: int) -> None:
        self.target = target
        self._listener = socket.create_server((HOST, 0), backlog=128)
        self.port: int = self._listener.getsockname()[1]
        self.url = f"http://{HOST}:{self.port}"
        self.connections = 0
        self.passed: dict[Direction, int] = {"up": 0, "down": 0}
        self._links: set[_Link] = set()
        self._changed = threading.Condition()
        self._allowance: int | None = None  # Bytes that may pass before a stall.
        self.heal()

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.refuse()

    def cut(self) -> None:
        """Close the open connections. New ones are served."""
        with self._changed:
            for link in self._links:
                link.cut()
            self._links.clear()
            self._changed.notify_all()

    def refuse(self) -> None:
        """Close the open connections, and new ones as they come, until healed."""
        with self._changed:
            self._refusing = True
            self.cut()

    def stall(self, *, after: int = 0) -> None:
        """Go silent until healed, once `after` more bytes have passed in either direction."""
        with self._changed:
            self._allowance = after

    @property
    def stalled(self) -> bool:
        return self._allowance == 0

    def lose_answers(self, count: int = 1, *, to: bytes = b"") -> None:
        """Deliver the next requests that contain `to`, then hang up in place of answering."""
        with self._changed:
            self._answers_to_lose, self._request_marker = count, to

    def heal(self) -> None:
        with self._changed:
            self._refusing = False
            self._allowance = None
            self.lose_answers(0)
            self._changed.notify_all()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError), socket.create_connection((HOST, self.target)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link = _Link(client, server)
            with self._changed:
                if self._refusing:
                    return
                self._links.add(link)
                self.connections += 1
            answers = threading.Thread(target=self._pump, args=[link, "down"], daemon=True)
            answers.start()
            self._pump(link, "up")
            answers.join()
            with self._changed:
                self._links.discard(link)

    def _pump(self, link: _Link, direction: Direction) -> None:
        source, sink = (link.client, link.server)[:: 1 if direction == "up" else -1]
        try:
            while data := source.recv(256 * 1024):
                if direction == "up":
                    self._mark(link, data)
                # "100 Continue" only asks for the request's body.
                elif link.losing_answer and not data.startswith(b"HTTP/1.1 100 "):
                    raise ConnectionAbortedError
                while data:
                    size = self._admit(link, direction, len(data))
                    sink.sendall(data[:size])
                    data = data[size:]
            self._admit(link, direction, 0)  # A stalled network does not pass on a close either.
            sink.shutdown(socket.SHUT_WR)
        except OSError:
            link.cut()

    def _mark(self, link: _Link, request: bytes) -> None:
        with self._changed:
            if self._answers_to_lose and not link.losing_answer and self._request_marker in request:
                self._answers_to_lose -= 1
                link.losing_answer = True

    def _admit(self, link: _Link, direction: Direction, size: int) -> int:
        """Wait out a stall, and return how many of `size` bytes may pass now."""
        with self._changed:
            self._changed.wait_for(lambda: not self.stalled or link not in self._links)
            if link not in self._links:
                raise ConnectionAbortedError
            if self._allowance is not None:
                size = min(size, self._allowance)
                self._allowance -= size
            self.passed[direction] += size
            return size
