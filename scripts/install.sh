#!/usr/bin/env bash
# install.sh BINARY PREFIX
# Copies herd to PREFIX/bin, with herd-train, its LibTorch and shell completions. PREFIX can then be moved.
set -euo pipefail
shopt -s nullglob
binary=$(realpath "$1")
prefix=$(realpath -m "${2/#\~/$HOME}")

# The lite and gpu flavours have no trainer, although an earlier build may have left one.
programs=("$binary")
if [ "${FLAVOUR:-}" != lite ] && [ "${FLAVOUR:-}" != gpu ] && [ -e "${binary%/*}/herd-train" ]; then
  programs+=("${binary%/*}/herd-train")
fi

mapfile -t linked < <(ldd "${programs[-1]}" | sed -n 's/.* => \(.*\) (0x.*/\1/p')
torch=$(printf '%s\n' "${linked[@]}" | sed -n 's|/lib/libtorch_cpu.so$||p')
# Filled beside its place and then renamed, so that a herd that is running keeps its files.
libraries=$prefix/lib/herd.partial
rm -rf "$libraries"
mkdir -p "$libraries"
# Fails, with the loader's own words, if the trainer cannot find its LibTorch.
"${programs[-1]}" --version >/dev/null

if [ -n "$torch" ]; then
  # The CUDA libraries are loaded at run time, so `ldd` does not list them. They are whole only with NCCL.
  if [ -d "$torch/../nvidia/nccl" ]; then
    linked=("$torch"/lib/*.so* "$torch"/../nvidia/*/lib/*.so*)
  fi
  for library in "${linked[@]}"; do
    case $library in
      */../nvidia/*) install -D "$library" "$libraries/nvidia/${library##*/../nvidia/}" ;;
      "$torch"/lib/*) install -D "$library" "$libraries/torch/lib/${library##*/}" ;;
    esac
  done
  for licence in "$torch"/../{torch,nvidia_*}-*.dist-info/{licenses/,}{LICENSE,License,NOTICE}*; do
    install -D -m 644 "$licence" "$libraries/licences/${licence##*/../}"
  done
fi
if [ "${FLAVOUR:-}" = gpu ]; then
  cuda=$("$(dirname "$0")/cuda.sh" cublas nvrtc)
  install -D -t "$libraries/nvidia/cu13/lib" "$cuda"/lib{cublas,cublasLt,nvrtc,nvrtc-builtins}.so.*
  for licence in "${cuda%/nvidia/cu13/lib}"/nvidia_*.dist-info/{licenses/,}{LICENSE,License}*; do
    install -D -m 644 "$licence" "$libraries/licences/${licence#"${cuda%nvidia/cu13/lib}"}"
  done
fi
install -D -m 644 -t "$libraries/licences/herd" "$(dirname "$0")"/../{LICENSE-*,web/assets/OFL.txt}
rm -rf "$prefix/lib/herd"
mv "$libraries" "$prefix/lib/herd"
rm -f "$prefix/bin/herd-train"
install -D -t "$prefix/bin" "${programs[@]}"

complete_in() { "$prefix/bin/herd" completions "$1" | install -D -m 644 /dev/stdin "$prefix/share/$2"; }
complete_in bash bash-completion/completions/herd
complete_in zsh zsh/site-functions/_herd
complete_in fish fish/vendor_completions.d/herd.fish

if [ ! -e "$(dirname "$0")/../web/site/herd.wasm" ]; then
  echo "herd is installed without the browser's module, so 'herd models export --web' will not work." >&2
  echo "To add it, run 'make wasm', which says what it lacks, and install again." >&2
fi
