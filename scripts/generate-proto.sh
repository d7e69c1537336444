#!/usr/bin/env bash
# Generates the gRPC code and its type stubs into src/. With --check, fails if they are stale.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="$PWD/.venv/bin:$PATH"

out=src
if [ "${1:-}" = --check ]; then
  out=$(mktemp -d)
  trap 'rm -r "$out"' EXIT
fi
find proto -name '*.proto' | sort | xargs python -m grpc_tools.protoc -Iproto \
  --python_out="$out" --grpc_python_out="$out" --mypy_out="quiet:$out" --mypy_grpc_out="quiet:$out"
if [ "$out" != src ]; then
  for package in agentmem_kv/v1 agentmem_kv/internal/v1; do
    diff -r -x __init__.py -x __pycache__ "src/$package" "$out/$package" ||
      { echo "The generated code is stale: run 'make proto'." >&2; exit 1; }
  done
fi
