"""Real servers and real processes."""

import uuid
from contextlib import ExitStack

import pytest
from django.core.management import call_command
from django.db import connections

from sandbox.fleet import Fleet
from sandbox.proxy import Proxy
from sandbox.servers import Sftp
from tests.support import environment


@pytest.fixture(scope="session")
def postgres():
    with environment.POSTGRES as server:
        yield server


@pytest.fixture(scope="session")
def valkey():
    with environment.VALKEY as server:
        yield server


@pytest.fixture(scope="session")
def minio():
    with environment.MINIO as server:
        yield server


@pytest.fixture(scope="session")
def django_db_setup(postgres, django_db_blocker):
    """The server is ours, so DATABASE_URL itself is the test database, for child processes too."""
    from tests.support import resetting

    with django_db_blocker.unblock():
        call_command("migrate", verbosity=0, skip_checks=True)
        resetting.take_snapshot()
    yield
    connections.close_all()


@pytest.fixture(autouse=True)
def wipe_redis(valkey):
    """Call it to empty Redis. Every test starts with Redis up and empty."""
    valkey.thaw()
    valkey.start().wipe()
    return valkey.wipe


@pytest.fixture
def bucket(minio, settings, monkeypatch):
    """A new bucket, which is also INGEST_BUCKET: `.name`, `.client`, `.list_keys()`, `.read()`."""
    minio.thaw()
    bucket = minio.start().bucket(f"videos-{uuid.uuid4().hex}")
    settings.INGEST_BUCKET = bucket.name
    monkeypatch.setenv("INGEST_BUCKET", bucket.name)
    return bucket


@pytest.fixture
def sftp(tmp_path_factory):
    server = Sftp(tmp_path_factory.mktemp("sftp")).start()
    yield server
    server.kill()


@pytest.fixture
def proxy():
    """Call it with a server's port to put a `sandbox.proxy.Proxy` in front of that server."""
    with ExitStack() as stack:
        yield lambda port: stack.enter_context(Proxy(port))


@pytest.fixture
def processes(transactional_db, tmp_path_factory):
    """A `sandbox.fleet.Fleet`. What its processes printed is shown when the test fails."""
    with Fleet(tmp_path_factory.mktemp("logs")) as fleet:
        yield fleet
    for process in fleet.members:
        print(f"--- {process.name} ({process.log})", *process.output.splitlines()[-60:], sep="\n")
