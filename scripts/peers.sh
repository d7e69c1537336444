#!/usr/bin/env bash
# Installs the benchmarks' outside programs, each in an environment of its own, .venv-NAME.
set -euo pipefail
cd "$(dirname "$0")/.."

install() {
  local env=.venv-$1
  shift
  [ "$(cat "$env/installed" 2>/dev/null)" = "$*" ] && return
  "${PYTHON:-python3}" -m venv "$env"
  "$env/bin/pip" install --quiet --disable-pip-version-check "$@"
  echo "$*" >"$env/installed"
}

[ $# -gt 0 ] || set -- bfcl headroom
for name in "$@"; do
  case $name in
    bfcl) install bfcl torch==2.13.0 bfcl-eval==2026.3.23 soundfile ;;
    engine) install engine vllm==0.32.0 ;;
    headroom) install headroom 'headroom-ai[proxy]==0.42.0' ;;
    router) install schedulers vllm-router==0.1.17 ;;
    schedulers) install schedulers vllm-router==0.1.17 git+https://github.com/ThunderAgent-org/ThunderAgent@a7eef77 ;;
    *) echo "usage: $0 [bfcl] [engine] [headroom] [router] [schedulers]" >&2 && exit 2 ;;
  esac
done
