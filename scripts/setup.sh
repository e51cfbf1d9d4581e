#!/usr/bin/env bash
# Fetches what a build needs and is missing. `setup.sh test` adds what the tests and linters need, and `setup.sh k8s`
# what the throw-away Kubernetes cluster needs. FLAVOUR is lite or gpu (no LibTorch), or cpu or cuda.
set -euo pipefail
cd "$(dirname "$0")/.."

# Must match the `tch` version in Cargo.toml.
torch_version=2.11.0
# libtorch_cpu.so links these two even where there is no GPU.
cpu_wheels=(nvidia-cuda-runtime==13.0.96 nvidia-cuda-cupti==13.0.85)

say() { echo "setup: $*" >&2; }

by_hand() {
  say "$1"
  cat >&2 <<TEXT
Install these by hand, then run \`cargo build --release\`:
  - Rust 1.89 or newer, and a C++17 compiler
  - redis-server 6 or newer, on the PATH
  - LibTorch $torch_version (\`pip install torch==$torch_version\`), with LIBTORCH set to the \`torch\` folder
\`cargo build --release --no-default-features\` needs no LibTorch, and leaves out training.
TEXT
  exit 1
}

[ "$(uname -s)" = Linux ] || by_hand "automatic set-up knows Debian and Ubuntu, and this is $(uname -s)."
for tool in cargo c++ python3; do
  command -v "$tool" >/dev/null || by_hand "$tool is not on the PATH."
done

packages=()
need() { PATH=$PATH:/usr/games:/usr/sbin command -v "$1" >/dev/null || packages+=("$1"); }
need redis-server
[ -n "${LIBTORCH:-}" ] || python3 -m pip --version >/dev/null 2>&1 || packages+=(python3-pip)
if [ "${1:-}" = test ]; then
  need fairy-stockfish
  need stockfish
  need ethereal-chess
  need toga2
  need shellcheck
  need curl
  need openssl
  need nginx
  need chromium
  need firefox-esr
  command -v chromedriver >/dev/null || packages+=(chromium-driver fonts-wqy-microhei)
  command -v pgrep >/dev/null || packages+=(procps)
fi
if [ "${1:-}" = k8s ]; then
  for tool in buildah conntrack containerd debootstrap iptables jq openssl runc; do need "$tool"; done
  command -v ip >/dev/null || packages+=(iproute2)
  command -v pkill >/dev/null || packages+=(procps)
  [ -e /usr/lib/cni/bridge ] || packages+=(containernetworking-plugins)
fi
if [ ${#packages[@]} -gt 0 ]; then
  command -v apt-get >/dev/null || by_hand "missing, and there is no apt-get to fetch them: ${packages[*]}."
  as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  say "installing from the system's packages: ${as_root[*]} apt-get install ${packages[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi

if [ "${FLAVOUR:-}" = gpu ]; then
  # The programs look for cuBLAS and NVRTC in ../lib/herd, here as in an installed copy.
  libraries=$(scripts/cuda.sh cublas nvrtc)
  mkdir -p target/lib/herd
  ln -sfn "${libraries%/cu13/lib}" target/lib/herd/nvidia
  exit 0
fi

[ -z "${LIBTORCH:-}" ] || exit 0

case ${FLAVOUR:-} in
  lite) exit 0 ;;
  cpu) HERD_CUDA=0 ;;
  cuda) HERD_CUDA=1 ;;
  "") ;;
  *) say "FLAVOUR is lite, gpu, cpu or cuda, not $FLAVOUR" && exit 2 ;;
esac
if [ -z "${HERD_CUDA:-}" ]; then
  if nvidia-smi -L >/dev/null 2>&1; then HERD_CUDA=1; else HERD_CUDA=0; fi
fi
if [ "$HERD_CUDA" = 1 ]; then
  flavour=cuda wheels=("torch==$torch_version")
else
  flavour=cpu wheels=(--no-deps "torch==$torch_version" "${cpu_wheels[@]}")
fi
folder=${XDG_CACHE_HOME:-$HOME/.cache}/herd/libtorch-$torch_version-$flavour
if [ ! -d "$folder" ]; then
  say "fetching LibTorch $torch_version ($flavour) from PyPI into $folder"
  # Renamed into place, so that an interrupted download is never taken for a whole one.
  rm -rf "$folder.partial"
  mkdir -p "$folder.partial/tmp"
  PIP_ROOT_USER_ACTION=ignore TMPDIR=$folder.partial/tmp python3 -m pip install --quiet --no-warn-conflicts --no-compile --no-cache-dir \
    --target "$folder.partial" "${wheels[@]}"
  mv "$folder.partial" "$folder"
fi
[ "$(readlink .libtorch)" = "$folder/torch" ] || ln -sfn "$folder/torch" .libtorch
