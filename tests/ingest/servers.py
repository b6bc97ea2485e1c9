"""The SFTP server that ingest is tested against. TEST_SFTP_SERVER=openssh chooses sshd."""

import os

from sandbox.servers import Sftp
from sandbox.servers.openssh import OpenSsh


class Rclone(Sftp):
    read_only = False

    def prepare(self):
        return super().prepare() + ["--read-only"] * self.read_only


Server = OpenSsh if os.environ.get("TEST_SFTP_SERVER") == "openssh" else Rclone
