"""An environment that names no service, for processes that must touch only our own servers."""

import os
from fnmatch import fnmatchcase

# A list of what is kept, so that a setting added later cannot leak in by being forgotten here.
HARMLESS = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "LANG", "LC_*", "XDG_*"),
    *("TERM", "COLUMNS", "NO_COLOR", "LD_LIBRARY_PATH", "SSL_CERT_*", "JAVA_HOME", "CI"),
    *("PYTHON*", "VIRTUAL_ENV", "PYTEST_*", "COVERAGE_*", "TEST_*", "SHOWRUNNER_CACHE"),
)


def bare_environment() -> dict[str, str]:
    kept = {
        name: value
        for name, value in os.environ.items()
        if any(fnmatchcase(name, pattern) for pattern in HARMLESS)
    }
    return kept | {
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "*",
    }


def isolate(values: dict[str, str]) -> None:
    """Leave this process, and those it starts, with the given settings and no others."""
    environment = bare_environment() | values
    os.environ.clear()
    os.environ.update(environment)
