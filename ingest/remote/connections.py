"""A partner's connection limit, shared by every process: each connection holds a numbered lock."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ingest.errors import Busy
from ingest.models import Partner
from ingest.remote import ssh
from ingest.remote.sftp import Session
from showrunner.scheduler import locks

LOCK_SECONDS = 10.0
SCAN_SLOT = 0


class Connection:
    """One connection to a partner, made when first needed and again after it is lost."""

    def __init__(self, partner: Partner, lock: locks.Lock | None = None) -> None:
        self.partner = partner
        self.lock = lock
        self._session: Session | None = None

    @property
    def held(self) -> bool:
        return self.lock is None or self.lock.held

    @property
    def connected(self) -> bool:
        return self._session is not None and not self._session.channel.closed

    @property
    def sftp(self) -> Session:
        if self._session is None or not self.connected:
            self.close()
            self._session = ssh.connect(self.partner)
        return self._session

    def close(self) -> None:
        if self._session is not None:
            self._session.channel.get_transport().close()
            self._session = None


@contextmanager
def acquire(partner: Partner, slots: Iterable[int]) -> Iterator[Connection]:
    for slot in slots:
        with locks.hold(f"ingest:connection:{partner.pk}:{slot}", ttl=LOCK_SECONDS) as lock:
            if lock is not None:
                connection = Connection(partner, lock)
                try:
                    yield connection
                finally:
                    connection.close()
                return
    raise Busy(f"Every connection to {partner} is in use.")
