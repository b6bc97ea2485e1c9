"""Decides which services a sandbox supplies, and starts them."""

import os
import secrets
from typing import TypeVar

from sandbox import home
from sandbox.ports import HOST, free_port
from sandbox.servers import Gateway, Minio, Postgres, Server, Sftp, Valkey

BUCKET = "videos"
ADMIN = "admin"

S = TypeVar("S", bound=Server)


class Services:
    """A server for everything that the environment does not name. None is running yet."""

    def __init__(self, state: home.State, *, port: int | None, stand_ins: bool) -> None:
        self.state = state
        self.servers: list[Server] = []
        self.settings: dict[str, dict[str, str]] = {}
        self.former_sftp_port = state.ports.get(Sftp.name)
        self.web_port = self._port("web", port or 8000)
        self.flower_port = self._port("flower", 5555)
        self.password = self._secret("admin")

        self.postgres = self._server("DATABASE_URL", Postgres)
        self.valkey = self._server("REDIS_URL", Valkey)
        self.sftp = self._add(Sftp)

        # Someone else's database may hold real customers and partners. A stand-in would mark
        # the first as paid and take the videos of the second, so it has to be asked for.
        self.minio = self.gateway = None
        if stand_ins or self.postgres:
            self.minio = self._server("storage", Minio, INGEST_BUCKET=BUCKET)
        if stand_ins or (self.postgres and not state.used_real_gateway):
            self.gateway = self._server("gateway", Gateway)
        if self.gateway:
            self.gateway.webhook_url = f"http://{HOST}:{self.web_port}/webhooks/stripe"

        for name, value in {
            "SECRET_KEY": self._secret("django", length=32),
            "SITE_URL": f"http://{HOST}:{self.web_port}",
            "FLOWER_URL": f"http://{HOST}:{self.flower_port}",
            "EMAIL_URL": f"filemail:///{home.folder() / 'mail'}",
        }.items():
            if not state.overridden(name):
                self.settings[name] = {name: value}

    def publish(self) -> None:
        """Put the settings in `os.environ`, and where commands in other terminals find them."""
        for values in self.settings.values():
            home.use(values)
        self.state.services = self.settings
        self.state.database = home.fingerprint(os.environ["DATABASE_URL"])
        self.state.used_real_gateway |= bool(self.postgres) and home.names_real_gateway()
        self.state.save()

    def start(self) -> None:
        for server in self.servers:
            server.launch()
        for server in self.servers:
            server.wait_until_ready()
        if self.minio:
            self.minio.bucket(BUCKET)

    def _server(self, service: str, kind: type[S], **more_settings: str) -> S | None:
        if self.state.overridden(service):
            return None
        server = self._add(kind)
        self.settings[service] = server.settings | more_settings
        return server

    def _add(self, kind: type[S]) -> S:
        port = self._port(kind.name, self.state.ports.get(kind.name))
        server = kind(home.folder(), port=port, password=self._secret(kind.name))
        self.servers.append(server)
        return server

    def _port(self, name: str, preferred: int | None) -> int:
        port = free_port(preferred)
        self.state.ports[name] = port
        return port

    def _secret(self, name: str, length: int = 12) -> str:
        return self.state.secrets.setdefault(name, secrets.token_hex(length))
