#!/usr/bin/env bash
# Fuzzes the API from its own description, and checks health, alerts and logs on real processes.
set -euo pipefail
make --silent install
.venv/bin/pytest -n0 -m slow tests/console/test_fuzzing.py tests/console/test_processes.py
