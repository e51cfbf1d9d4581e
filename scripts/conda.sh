#!/usr/bin/env bash
# conda.sh PACKAGE...
# Prints a PATH that has these programs of conda-forge's first. Each is kept in a cache folder of its own.
# A package that has no version below is given as NAME=VERSION.
set -euo pipefail

declare -A versions=(
  [coredns]=1.8.4 [etcd]=3.4.16 [minio-server]=2025.01.20.14.49.07 [prometheus]=2.34.0 [rust]=1.96.0
  [pytorch-cpu]=2.14.1 [valkey-server]=9.1.0
  [kubernetes-client]=1.34.3 [kubernetes-node]=1.34.3 [kubernetes-server]=1.34.3
)
# These must lie in their package's folder, at its version.
declare -A companions=([rust]=rust-std-wasm32-unknown-unknown)

for wanted in "$@"; do
  IFS='=' read -r package version <<<"$wanted"
  version=${version:-${versions[$package]}}
  folder=${XDG_CACHE_HOME:-$HOME/.cache}/herd/conda-$package-$version
  if [ ! -e "$folder/complete" ]; then
    if ! command -v micromamba >/dev/null; then
      echo "setup: $package comes from conda-forge, and needs micromamba on the PATH" >&2
      exit 1
    fi
    echo "setup: fetching $package $version from conda-forge into $folder" >&2
    rm -rf "$folder"
    micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge \
      "$package=$version" ${companions[$package]:+"${companions[$package]}=$version"} >&2
    touch "$folder/complete"
  fi
  PATH=$folder/bin:$PATH
done
echo "$PATH"
