import getpass
import os

from sandbox.servers.sftp import Sftp

SSHD = "/usr/sbin/sshd"


class OpenSsh(Sftp):
    """The system's sshd, for tests and benchmarks: SFTP only, by key, for the user who runs it.

    A session starts in `root`, so paths must be relative.
    """

    name = "sshd"
    user = getpass.getuser()
    read_only = False

    @staticmethod
    def can_run() -> bool:
        # As root it needs a folder that its service makes.
        return os.access(SSHD, os.X_OK) and (os.geteuid() != 0 or os.access("/run/sshd", os.F_OK))

    def prepare(self) -> list[str]:
        super().prepare()
        subsystem = f"internal-sftp -d {self.root}" + " -R" * self.read_only
        options = {
            "ListenAddress": f"{self.host}:{self.port}",
            "HostKey": self.folder / "host_key",
            "AuthorizedKeysFile": self.folder / "authorized_keys",
            "AuthenticationMethods": "publickey",
            "AllowUsers": self.user,
            "StrictModes": "no",
            "PidFile": "none",
            "DisableForwarding": "yes",
            "Subsystem": f"sftp {subsystem}",
            "ForceCommand": subsystem,
        }
        config = self.folder / "sshd_config"
        config.write_text("".join(f"{name} {value}\n" for name, value in options.items()))
        return [SSHD, "-D", "-e", "-f", str(config)]
