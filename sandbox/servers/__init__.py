"""Real servers on loopback. Each keeps its data in a folder and its port across restarts."""

from sandbox.servers.base import Server
from sandbox.servers.gateway import Gateway
from sandbox.servers.minio import Bucket, Minio
from sandbox.servers.postgres import Postgres
from sandbox.servers.sftp import Sftp
from sandbox.servers.valkey import Valkey

__all__ = ["Bucket", "Gateway", "Minio", "Postgres", "Server", "Sftp", "Valkey"]
