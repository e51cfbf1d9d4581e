#!/usr/bin/env bash
# with-wheel.sh PYTHON MODULE [ARGUMENT...]
# Runs a module in a new virtual environment of that Python's, outside the checkout, with the wheel installed.
set -euo pipefail
cd "$(dirname "$0")/.."
python=$1
shift
venv=$(mktemp -d)
trap 'rm -rf "$venv"' EXIT

# Only a Python that has a PyTorch lends its own packages.
shared=()
if "$python" -c 'import importlib.util as u; exit(not u.find_spec("torch"))'; then shared=(--system-site-packages); fi
"$python" -m venv "${shared[@]}" "$venv"
"$venv/bin/pip" install --quiet --no-compile target/wheels/*.whl pytest==9.2.0 pytest-timeout==2.4.0 chess==2.1.1
"$venv/bin/python" -B -m "$@"
