import io
import json

import pytest
from django.core.management import call_command


@pytest.fixture
def commands_on(settings, monkeypatch):
    settings.SCHEDULER_ALLOW_COMMANDS = True
    monkeypatch.setenv("SCHEDULER_ALLOW_COMMANDS", "true")


@pytest.fixture
def cli():
    """Run a command here. Gives what it printed, and keeps its standard error in `.notes`."""

    def run(*argv):
        out, err = io.StringIO(), io.StringIO()
        call_command(*map(str, argv), stdout=out, stderr=err)
        run.notes = err.getvalue()
        return json.loads(out.getvalue()) if "--json" in argv else out.getvalue()

    return run
