#!/usr/bin/env bash
# Usage: test-manifests.sh TOOLS_DIR
# Checks the compose file and the Kubernetes manifests with their own tools, and runs neither.
set -euo pipefail
cd "$(dirname "$0")/../deploy"

tools=$1
if [ ! -x "$tools/bin/kubernetes-validate" ]; then
  micromamba create --yes --quiet --prefix "$tools" --override-channels --channel conda-forge \
    docker-compose kubernetes-client pip
  "$tools/bin/pip" install --quiet kubernetes-validate
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

PASSWORD=unused "$(find "$tools" -name docker-compose ! -type d -print -quit)" config --quiet

"$tools/bin/kubectl" kustomize kubernetes >"$scratch/ours.yaml"
"$tools/bin/kubectl" patch --local --filename ../tests/fixtures/redis-statefulset.yaml \
  --patch-file kubernetes/redis-patch.yaml --output yaml >"$scratch/redis.yaml"
# The patch keeps what the container had.
grep -q 'mountPath: /data' "$scratch/redis.yaml"
"$tools/bin/kubernetes-validate" --strict "$scratch/ours.yaml" "$scratch/redis.yaml"
