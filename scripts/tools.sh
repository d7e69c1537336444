#!/usr/bin/env bash
# Installs the named programs, unless they are there already: from conda-forge into .tools, or from Debian.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="$PATH:$PWD/.tools/bin:/usr/sbin"

from_conda() {
  command -v micromamba >/dev/null || { echo "Install $1, or micromamba to fetch it." >&2; exit 1; }
  local verb=create
  [ -d .tools/conda-meta ] && verb=install
  micromamba "$verb" --quiet --yes --prefix "$PWD/.tools" --channel conda-forge "$1"
}

from_debian() {
  command -v apt-get >/dev/null || { echo "Install $1." >&2; exit 1; }
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  [ "$(id -u)" = 0 ] || apt=(sudo "${apt[@]}")
  "${apt[@]}" update
  "${apt[@]}" install --no-install-recommends "$1" >/dev/null
}

for name in "$@"; do
  command -v "$name" >/dev/null && continue
  case $name in
    buf | grpcurl | docker-compose | etcd) from_conda "$name" ;;
    helm) from_conda kubernetes-helm ;;
    kube-apiserver) from_conda kubernetes-server ;;
    postgresql) command -v initdb >/dev/null || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || from_debian "$name" ;;
    *) from_debian "$name" ;;
  esac
done
