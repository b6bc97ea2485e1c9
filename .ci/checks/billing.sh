#!/usr/bin/env bash
# Billing's slow proofs: eight charging processes at once, and seeded years of renewals.
set -euo pipefail
make install

.venv/bin/pytest tests/payments -m slow
