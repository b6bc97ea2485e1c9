#!/usr/bin/env bash
# `showrunner up`, and a rolling restart of the compose file's processes.
set -euo pipefail
make --silent install
.venv/bin/pytest -m slow tests/sandbox
