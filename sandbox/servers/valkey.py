import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from sandbox.programs import program
from sandbox.servers.base import Server


class Valkey(Server):
    """Saves nothing: the product must cope with an empty Redis at any time."""

    name = "valkey"

    @property
    def url(self) -> str:
        return f"redis://:{self.password}@{self.host}:{self.port}/0"

    @property
    def settings(self) -> dict[str, str]:
        return {"REDIS_URL": self.url}

    def client(self) -> redis.Redis:
        return redis.Redis.from_url(self.url, socket_timeout=10, retry=Retry(NoBackoff(), 0))

    def wipe(self) -> None:
        with self.client() as client:
            client.flushall()

    def ready(self) -> bool:
        try:
            with self.client() as client:
                return bool(client.ping())
        except redis.RedisError:
            return False

    def prepare(self) -> list[str]:
        # In a file, because every user of the machine can read a command line.
        (self.folder / "valkey.conf").write_text(
            f'bind {self.host}\nport {self.port}\nrequirepass {self.password}\nsave ""\n'
        )
        return [program("valkey-server"), "valkey.conf"]
