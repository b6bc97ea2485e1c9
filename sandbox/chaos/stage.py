"""The servers and the product's processes for one storm, and their supervisor."""

import os
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from sandbox import kafka, roles
from sandbox.chaos.receivers import Webhook
from sandbox.fleet import Fleet
from sandbox.gateway.control import Control
from sandbox.ports import HOST, free_port
from sandbox.process import Process, stop_all
from sandbox.proxy import Direction, Proxy, _Link
from sandbox.servers import Gateway, Minio, Postgres, Sftp, Valkey

# It serves every queue, so that someone can take over from a worker that is frozen.
SPARE = "worker-spare"
WORKERS = [*roles.WORKERS, SPARE]
BEATS = ["beat", "beat-2"]
PROCESSES = [*BEATS, *WORKERS, "web"]

# Slow enough for a kill to find charges under way, and as unhelpful as Stripe is allowed to be.
GATEWAY_HABITS = {"latency": 0.4, "ignore_idempotency": True, "webhook_copies": 2}
LINK_BYTES_A_SECOND = 4_000_000


class DistantProxy(Proxy):
    """On bare loopback a transfer is over before any fault can find it."""

    def _admit(self, link: _Link, direction: Direction, size: int) -> int:
        time.sleep(size / LINK_BYTES_A_SECOND)
        return super()._admit(link, direction, size)


class Stage:
    def __init__(self, folder: Path, postgres: Postgres, valkey: Valkey) -> None:
        """Its own database and Redis start empty, at the addresses of the two that are given."""
        self.folder = folder
        self.postgres = Postgres(folder, port=postgres.port, password=postgres.password)
        self.valkey = Valkey(folder, port=valkey.port, password=valkey.password)
        self.minio, self.sftp, self.gateway = Minio(folder), Sftp(folder), Gateway(folder)
        self.servers = [self.postgres, self.valkey, self.minio, self.sftp, self.gateway]
        self.fleet = Fleet(folder / "logs")
        self.diary = folder / "logs" / "diary.jsonl"
        self.processes: dict[str, Process] = {}
        # A fault holds its target's lock, which keeps the supervisor away.
        self.locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self.deaths: Counter[str] = Counter()
        self.web_port = free_port()
        self.url = f"http://{HOST}:{self.web_port}"
        self.gateway.webhook_url = f"{self.url}/webhooks/stripe"

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.callback(stop_all, self.servers, 5)
            for server in self.servers:
                server.launch()
            for server in self.servers:
                server.wait_until_ready()
            self.bucket = self.minio.bucket("videos")
            self.control = Control(self.gateway.url, self.gateway.api_key)
            stack.callback(self.control.http.close)
            self.steer_gateway()
            self.kafka = stack.enter_context(closing(kafka.Cluster()))
            self.webhook = stack.enter_context(Webhook())
            self.proxies = {
                "s3": stack.enter_context(DistantProxy(self.minio.port)),
                "sftp": stack.enter_context(DistantProxy(self.sftp.port)),
                "webhook": stack.enter_context(DistantProxy(self.webhook.server_port)),
            }
            stack.enter_context(self.fleet)
            self.cleanup = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self.cleanup.close()

    def start_product(self) -> None:
        os.environ.update(
            self.gateway.settings | self.minio.settings,
            AWS_ENDPOINT_URL_S3=self.proxies["s3"].url,
            INGEST_BUCKET=self.bucket.name,
            KAFKA_BOOTSTRAP_SERVERS=self.kafka.servers,
            SITE_URL=self.url,
            CHAOS_DIARY=str(self.diary),
        )
        self.diary.touch()
        spare = f"{roles.WORKER} -n spare@%h --pool threads --concurrency 24"
        self.processes = {
            **{name: self.fleet.role(name) for name in roles.WORKERS},
            SPARE: self.fleet.spawn(*roles.resolve(spare), name=SPARE),
            **{name: self.fleet.beat() for name in BEATS},
            "web": self.fleet.web(port=self.web_port),
        }
        for name in WORKERS:
            self.processes[name].wait_for(" ready.")

    def log(self, line: str) -> None:
        with (self.fleet.logs / "faults.log").open("a") as log:
            log.write(f"{datetime.now(UTC):%T.%f} {line}\n")

    def process(self, name: str) -> Process:
        return self.processes.get(name) or {each.name: each for each in self.servers}[name]

    def steer_gateway(self, *rules: dict[str, object], **switches: object) -> None:
        self.control.set_faults(*rules, **GATEWAY_HABITS | switches)

    def supervise(self) -> None:
        """The only help that the product gets: a process that has ended is started again."""
        for name, process in self.processes.items():
            if self.locks[name].acquire(blocking=False):
                if not process.alive:
                    self.deaths[name] += 1
                    process.launch()
                self.locks[name].release()
