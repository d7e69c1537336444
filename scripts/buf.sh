#!/usr/bin/env bash
# Runs buf. If it is not on the PATH, conda-forge's build is installed into .tools first.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="$PATH:$PWD/.tools/bin"

if ! command -v buf >/dev/null; then
  command -v micromamba >/dev/null || { echo "Install buf, or micromamba to fetch it." >&2; exit 1; }
  micromamba create --quiet --yes --prefix "$PWD/.tools" --channel conda-forge buf
fi
exec buf "$@"
