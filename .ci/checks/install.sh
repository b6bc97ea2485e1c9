#!/usr/bin/env bash
# Installs the project as its users do, and runs the demo outside the checkout.
set -euo pipefail
make --silent install
checkout=$PWD
uv=$checkout/.venv/bin/uv
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$uv" build --quiet --wheel --out-dir "$scratch"
cd "$scratch"
export SHOWRUNNER_HOME=$scratch/home

# The second demo finds the data of the first, and checks that none of it is charged again.
for source in "$scratch"/*.whl "git+file://$checkout"; do
  echo "-- $source"
  rm -rf venv
  "$uv" venv --quiet --python "$checkout/.venv/bin/python" venv
  "$uv" pip install --quiet --python venv --compile-bytecode \
    --constraint "$checkout/requirements.lock" "$source"
  venv/bin/showrunner demo --once
done
