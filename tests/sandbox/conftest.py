import itertools
import os

import pytest

from ingest import partners
from ingest.models import Partner
from sandbox.clips import write_clip
from sandbox.isolation import bare_environment


@pytest.fixture
def unconfigured(tmp_path):
    """The environment of someone who has set nothing up, with an empty SHOWRUNNER_HOME."""
    home = tmp_path / "my home"
    home.mkdir()
    return bare_environment() | {"SHOWRUNNER_HOME": str(home)}


@pytest.fixture
def terminal(unconfigured):
    """Call it to make `os.environ` that of a new terminal, in which some variables are set."""
    before = dict(os.environ)

    def open_terminal(**variables):
        os.environ.clear()
        os.environ.update(unconfigured | variables)
        return os.environ

    yield open_terminal
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture
def deliver(sftp, bucket, db):
    """Call it to have a partner upload a video. It returns the video's bytes."""
    partner = Partner(
        name="studio",
        host=sftp.host,
        port=sftp.port,
        user=sftp.user,
        host_key=sftp.host_key,
        folder="/",
        complete="rename",
    )
    partners.save(partner, private_key=sftp.key_file.read_text(), by=None)
    seeds = itertools.count()

    def upload(size=0):
        seed = next(seeds)
        draft = write_clip(sftp.root / ".draft", seed, size=size)
        content = draft.read_bytes()
        draft.rename(sftp.root / f"{seed}.mp4")
        return content

    return upload
