#!/usr/bin/env bash
# Builds both images with buildah, then starts each service from its image and runs its health check.
# It needs root, and no daemon. BASE names a base image; without it, debootstrap makes one of Debian 12.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="$PATH:/usr/sbin" BUILDAH_ISOLATION=${BUILDAH_ISOLATION:-chroot} STORAGE_DRIVER=${STORAGE_DRIVER:-vfs}

work=$(mktemp -d)
containers=()
clean_up() {
  jobs -p | xargs -r kill
  wait
  [ ${#containers[@]} = 0 ] || buildah rm "${containers[@]}" >/dev/null
  rm -rf --one-file-system "$work"
}
trap clean_up EXIT

base=${BASE:-localhost/agentmem-kv-base}
if [ -z "${BASE:-}" ] && ! buildah inspect --type image "$base" &>/dev/null; then
  debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates bookworm "$work/root" >/dev/null
  rm -rf "$work"/root/var/cache/apt/archives/*.deb "$work"/root/var/lib/apt/lists/*_* "$work"/root/usr/share/{doc,locale,man}
  containers+=("$(buildah from scratch)")
  buildah add --quiet "${containers[-1]}" "$work/root" /
  buildah config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin "${containers[-1]}"
  buildah commit --quiet "${containers[-1]}" "$base"
fi

# pip in the build gets this machine's index, certificates and local wheels.
flags=(--build-arg "BASE=$base")
for name in PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_FIND_LINKS PIP_CERT; do
  value=${!name:-}
  if [ -e "$value" ]; then
    flags+=(--volume "$value:/mnt/$name:ro" --build-arg "$name=/mnt/$name")
  elif [ -n "$value" ]; then
    flags+=(--build-arg "$name=$value")
  fi
done
for target in core retriever; do
  buildah build --quiet --layers "${flags[@]}" --target "$target" --tag "localhost/agentmem-kv-$target" .
done

free_port() { python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }
settings=(--env "AGENTMEM_HTTP_PORT=$(free_port)" --env AGENTMEM_GRPC_PORT=0 --env HF_HUB_OFFLINE=1)
settings+=(--env "AGENTMEM_UPSTREAM=http://127.0.0.1:$(free_port)/v1")
for service in segment_store canonicalizer retriever kv_monitor; do
  settings+=(--env "AGENTMEM_${service^^}_ADDRESS=127.0.0.1:$(free_port)")
done
containers+=("${core:=$(buildah from localhost/agentmem-kv-core)}")
containers+=("${with_torch:=$(buildah from localhost/agentmem-kv-retriever)}")
buildah run "$with_torch" python3 -c 'import os, sentence_transformers; assert os.getuid()'
buildah run "$core" python3 -c 'import os, importlib.util as u, psycopg; assert os.getuid() and not u.find_spec("torch")'

for service in segment_store canonicalizer retriever kv_monitor gateway; do
  container=$core
  [ "$service" != retriever ] || container=$with_torch
  buildah run "${settings[@]}" "$container" agentmem-kv service "$service" &>"$work/$service.log" &
  for _ in {1..30}; do
    buildah run "${settings[@]}" "$container" agentmem-kv health "$service" 2>/dev/null && break
    sleep 1
  done
  buildah run "${settings[@]}" "$container" agentmem-kv health "$service" || { cat "$work/$service.log"; exit 1; }
  echo "$service is healthy"
done
buildah images --format '{{.Name}} {{.Size}}' | grep agentmem-kv
