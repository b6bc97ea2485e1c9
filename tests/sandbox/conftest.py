import os

import pytest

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
