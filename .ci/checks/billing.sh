#!/usr/bin/env bash
# Billing's slow proofs: eight charging processes at once, and more seeded years.
set -euo pipefail
make install

.venv/bin/pytest tests/payments -m slow
