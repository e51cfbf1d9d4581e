#!/usr/bin/env bash
# wheel.sh [MATURIN'S OPTION...]
# Writes target/wheels/*.whl: the Python package, with the programs and a Redis in herd/prefix/.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/target/wheel
prefix=$work/data/platlib/herd/prefix
rm -rf "$work" target/wheels
mkdir -p "$work"

# With the whole workspace's features, as in `make test`, so that neither rebuilds what the other has. The example is
# there because it brings in the features of the tests' dependencies.
cargo build --release --locked --workspace --lib --bin herd --bin herd-train --example cycles \
  --message-format=json-render-diagnostics >"$work/built.json"

# The trainer comes without its LibTorch, and says how to get one.
FLAVOUR=lite scripts/install.sh target/release/herd "$prefix"
install target/release/herd-train "$prefix/bin"
rm -r "$prefix/share"

# Valkey is the fork of Redis that is still under the BSD licence.
valkey=$(dirname "$(PATH=$(scripts/conda.sh valkey-server) command -v valkey-server)")/..
redis=$prefix/lib/herd/redis
install -D -t "$redis/bin" "$valkey/bin/valkey-server"
install -D -t "$redis/lib" "$valkey"/lib/lib{ssl,crypto}.so.3
install -D -m 644 -t "$prefix/lib/herd/licences" python/licences/*
python3 scripts/notices.py release <"$work/built.json" >"$prefix/lib/herd/licences/crates.txt"
strip "$prefix"/bin/* "$redis"/bin/* "$redis"/lib/*
# A wheel cannot hold links, and the program goes by the name that it is called by.
cp "$redis/bin/valkey-server" "$redis/bin/redis-check-aof"
install /dev/stdin "$redis/bin/redis-server" <<'SCRIPT'
#!/bin/sh
# No Redis reads Valkey's snapshots, but any reads a log of plain commands. So the home outlives this package.
exec "${0%/*}/valkey-server" "$@" --aof-use-rdb-preamble no
SCRIPT

strip -o "$work/lib_herd.so" target/release/lib_herd.so
sed -i 's|"[^"]*/release/lib_herd.so"|"'"$work"'/lib_herd.so"|' "$work/built.json"

# Left to itself, maturin would compile the extension alone, and so most dependencies again with other features.
install /dev/stdin "$work/cargo" <<'SCRIPT'
#!/bin/sh
if [ "$1" = rustc ]; then cat "${0%/*}/built.json"; else exec cargo "$@"; fi
SCRIPT
maturin=$(scripts/pypi.sh maturin==1.17.3)/bin/maturin
CARGO=$work/cargo "$maturin" build --release --locked --auditwheel check --manifest-path python/Cargo.toml "$@"
