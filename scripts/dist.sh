#!/usr/bin/env bash
# dist.sh BINARY FOLDER <MESSAGES
# Writes a release archive and its checksum in FOLDER: what install.sh installs, the manual, and the notices of the
# crates that Cargo's JSON messages name.
set -euo pipefail
root=$(dirname "$0")/..
mkdir -p "$2"
work=$(mktemp -d -p "$2")
trap 'rm -rf "$work"' EXIT

"$root/scripts/install.sh" "$1" "$work/herd"
python3 "$root/scripts/notices.py" release >"$work/herd/lib/herd/licences/crates.txt"
cp -r "$root"/{README.md,CHANGELOG.md,LICENSE-*,docs,examples} "$work/herd"

flavour=lite
[ ! -e "$work/herd/lib/herd/nvidia" ] || flavour=gpu
[ ! -e "$work/herd/lib/herd/torch" ] || flavour=cpu
[ ! -e "$work/herd/lib/herd/nvidia/nccl" ] || flavour=cuda
name=$("$1" --version | tr ' ' -)-$flavour-linux-$(uname -m)
mv "$work/herd" "$work/$name"
tar --create --gzip --owner 0 --group 0 --file "$2/$name.tar.gz" --directory "$work" "$name"
(cd "$2" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
echo "$2/$name.tar.gz"
