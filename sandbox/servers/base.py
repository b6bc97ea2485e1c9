import http.client
import secrets
from contextlib import closing
from pathlib import Path
from typing import Self

from sandbox.isolation import bare_environment
from sandbox.ports import HOST, free_port
from sandbox.process import Process


class Server(Process):
    """Knows its address and password before it starts, so that settings can be made from them."""

    name: str
    host = HOST

    def __init__(self, home: Path, *, port: int | None = None, password: str | None = None) -> None:
        super().__init__(
            self.name, [], env=bare_environment(), log=home / "logs" / f"{self.name}.log"
        )
        self.folder = home / self.name
        self.port = port or free_port()
        self.password = password or secrets.token_hex(16)

    @property
    def settings(self) -> dict[str, str]:
        """The environment variables that lead the product to this server."""
        return {}

    def prepare(self) -> list[str]:
        """Set up the folder and `env`, and return the command line."""
        raise NotImplementedError

    def launch(self) -> Self:
        if not self.alive:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.options["cwd"] = self.folder
            self.argv = self.prepare()
        return super().launch()


def http_status(port: int, path: str) -> int | None:
    """The status of a GET on loopback, or None when nothing answers."""
    try:
        with closing(http.client.HTTPConnection(HOST, port, timeout=5)) as connection:
            connection.request("GET", path)
            return connection.getresponse().status
    except (OSError, http.client.HTTPException):
        return None
