#!/usr/bin/env bash
# The core tests on the floor of every dependency, and on the newest Python, Django and Celery.
set -euo pipefail
make --silent install
uv=$PWD/.venv/bin/uv

# Arguments: a name, a Python, and options for the resolver, which sees no test tools.
install() {
  local venv=.venv/$1 python
  python=$(.venv/bin/python -c \
    "from sandbox.programs import program; print(program('python', ('python=$2',)))")
  "$uv" venv --quiet --clear --python "$python" "$venv"
  "$uv" pip compile --quiet --python "$venv" "${@:3}" pyproject.toml >"$venv/pins.txt"
  "$uv" pip install --quiet --python "$venv" --override "$venv/pins.txt" -r "$venv/pins.txt" --group dev
  "$uv" pip install --quiet --python "$venv" --no-deps --editable .
  echo "-- $1: Python $2," $(grep -E '^(celery|django)==' "$venv/pins.txt")
}

install lowest 3.11 --resolution lowest-direct
install highest 3.14 --constraint <(echo 'django>=6.0')

core=(
  tests/scheduler/test_{attempts,batches,bulk_publishing,celery_compat,chains,commands,dispatch,firing,locks,retrying}.py
  tests/scheduler/test_processes.py::test_a_prefork_worker_ends_every_kind_of_bad_attempt
  tests/scheduler/{calendars/test_{plain_schedules,rrule,days_off},api/test_jobs,admin/test_runs}.py
  tests/programming/test_{enqueue,testing}.py
  tests/outbox/test_{addresses,delivery}.py
  tests/console/test_{health,audit_log}.py
  tests/payments/test_webhooks.py
)
# With these, the tests reach each of the other dependencies.
others=(
  tests/scheduler/test_export_and_apply.py
  tests/cron/test_http.py
  tests/outbox/test_kafka.py
  tests/console/test_alerts.py
  tests/payments/test_{charging,import}.py
  tests/ingest/test_{inspection,storing}.py
  tests/sandbox/test_redis_urls.py
  tests/release/test_packaging.py
)
.venv/lowest/bin/pytest -q "${core[@]}" "${others[@]}" "$@"
# django.tasks is new in Django 6.0, so only this run does not skip its tests.
.venv/highest/bin/pytest -q "${core[@]}" tests/programming/test_django_tasks.py "$@"
