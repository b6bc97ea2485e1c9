import os
import socket
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from sandbox.programs import program
from sandbox.servers.base import Server


class Sftp(Server):
    """Serves `root` as `/`, to `user` with either `password` or `key_file`."""

    name = "sftp"
    user = "partner"

    @property
    def root(self) -> Path:
        return self.folder / "files"

    @property
    def key_file(self) -> Path:
        return self.folder / "client_key"

    @property
    def host_key(self) -> str:
        return _public_key(self.folder / "host_key")

    def ready(self) -> bool:
        try:
            with socket.create_connection((self.host, self.port), timeout=5) as connection:
                return connection.recv(4) == b"SSH-"
        except OSError:
            return False

    def prepare(self) -> list[str]:
        self.root.mkdir(exist_ok=True)
        for path in (self.key_file, self.folder / "host_key"):
            if not path.exists():
                _generate_key(path)
        (self.folder / "authorized_keys").write_text(_public_key(self.key_file) + "\n")
        self.env |= {"RCLONE_USER": self.user, "RCLONE_PASS": self.password}
        return [
            *(program("rclone"), "serve", "sftp", self.root.name),
            *("--addr", f"{self.host}:{self.port}", "--config", os.devnull, "--cache-dir", "cache"),
            *("--key", "host_key", "--authorized-keys", "authorized_keys"),
            # Files written straight into the folder must show within a round trip. At zero,
            # the cache's cleaner would spin on a whole core after the first rename.
            *("--dir-cache-time", "50us", "--poll-interval", "0s"),
        ]


def _generate_key(path: Path) -> None:
    key = Ed25519PrivateKey.generate()
    draft = path.with_suffix(".new")
    draft.touch(mode=0o600)
    draft.write_bytes(
        key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, serialization.NoEncryption())
    )
    draft.replace(path)


def _public_key(path: Path) -> str:
    key = serialization.load_ssh_private_key(path.read_bytes(), password=None)
    return key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
