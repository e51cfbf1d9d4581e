#!/usr/bin/env bash
# Builds the browser's module as web/site/herd.wasm, with its crates' notices, which the next build of herd takes in.
# Where rustup cannot add the WebAssembly target, it uses conda-forge's Rust.
set -euo pipefail
cd "$(dirname "$0")/.."
target=wasm32-unknown-unknown

has_target() { [ -d "$(rustc --print target-libdir --target $target)" ]; }

if ! has_target && rustup target add $target >/dev/null 2>&1; then
  echo "setup: added Rust's $target target with rustup" >&2
fi
if ! has_target; then
  if ! path=$(scripts/conda.sh rust); then
    echo "setup: 'herd models export --web' needs Rust's $target target, which could not be fetched" >&2
    exit 1
  fi
  PATH=$path
fi

# A folder of its own, since another compiler would rebuild what it shares with the programs.
export CARGO_TARGET_DIR=target/wasm
# These would replace the flags in .cargo/config.toml, and are meant for the programs.
unset RUSTFLAGS CARGO_ENCODED_RUSTFLAGS

mkdir -p $CARGO_TARGET_DIR
# A panic's message names its file, and a published site should not name the builder's folders.
cargo rustc --locked --package herd-play --target $target --profile wasm --crate-type cdylib \
  --config "target.$target.rustflags=['--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo']" \
  --message-format=json-render-diagnostics | python3 scripts/notices.py $target >$CARGO_TARGET_DIR/notices.txt
install --compare --mode 644 $CARGO_TARGET_DIR/notices.txt web/site/notices.txt
install --compare --mode 644 $CARGO_TARGET_DIR/$target/wasm/herd_play.wasm web/site/herd.wasm
