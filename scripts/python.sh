#!/usr/bin/env bash
# python.sh PACKAGE... -- MODULE [ARGUMENT...]
# Runs a Python module with these packages, which are kept in a cache folder of their own.
set -euo pipefail

packages=()
while [ "$1" != -- ]; do
  packages+=("$1")
  shift
done
shift

folder=${XDG_CACHE_HOME:-$HOME/.cache}/herd/python-$(python3 -V | tr -cd 0-9.)-$(IFS=+ && echo "${packages[*]}")
if [ ! -d "$folder" ]; then
  echo "setup: fetching ${packages[*]} from PyPI into $folder" >&2
  rm -rf "$folder.partial"
  mkdir -p "$folder.partial/tmp"
  PIP_ROOT_USER_ACTION=ignore TMPDIR=$folder.partial/tmp python3 -m pip install --quiet --no-warn-conflicts \
    --no-cache-dir --target "$folder.partial" "${packages[@]}"
  mv "$folder.partial" "$folder"
fi
PYTHONPATH=$folder exec python3 -m "$@"
