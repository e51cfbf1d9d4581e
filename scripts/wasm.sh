#!/usr/bin/env bash
# wasm.sh [COMMAND...]
# Builds web/site/herd.wasm, which the next build of herd takes in. Given a command, runs that in place of the build,
# with a Rust that has the WebAssembly target.
set -euo pipefail
cd "$(dirname "$0")/.."
target=wasm32-unknown-unknown

has_target() { [ -d "$(rustc --print target-libdir --target $target)" ]; }

if ! has_target && ! { rustup target add $target >/dev/null 2>&1 && has_target; }; then
  if ! path=$(scripts/conda.sh rust); then
    echo "wasm: Rust has no $target target, and neither rustup nor micromamba could add it" >&2
    exit 1
  fi
  PATH=$path
fi

# A folder of its own, since another compiler would rebuild what it shares with the programs.
export CARGO_TARGET_DIR=target/wasm
# These would replace the flags in .cargo/config.toml, and are meant for the programs.
unset RUSTFLAGS CARGO_ENCODED_RUSTFLAGS
[ $# -eq 0 ] || exec "$@"

# A panic's message names its file, and a published site should not name the builder's folders.
cargo rustc --locked --package herd-play --target $target --profile wasm --crate-type cdylib \
  --config "target.$target.rustflags=['--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo']"
install --compare --mode 644 $CARGO_TARGET_DIR/$target/wasm/herd_play.wasm web/site/herd.wasm
