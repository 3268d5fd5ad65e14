#!/usr/bin/env bash
# Usage: test-images.sh WORK_DIR
# Builds the Dockerfile's images on bases made with debootstrap, and runs the example in them.
# It needs root, and neither a container engine nor a registry.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ "$(id -u)" -ne 0 ]; then
  echo "SKIPPED the images' test: it needs root"
  exit 0
fi

work=$1
mkdir -p "$work/target"
scratch=$(mktemp -d)
chmod 755 "$scratch"
export BUILDAH_ISOLATION=chroot
buildah() { command buildah --storage-driver vfs --root "$work/storage" --runroot "$work/run" "$@"; }

pids=()
stop_all() {
  local status=$? pid
  if [ $status -ne 0 ]; then tail -n 20 "$scratch"/*.log >&2 || true; fi
  for pid in "${pids[@]}"; do kill -- "-$pid" 2>/dev/null || true; done
  wait
  buildah rm --all >/dev/null
  rm -rf "$scratch"
}
trap stop_all EXIT

# Usage: base NAME PACKAGE...
base() {
  local name=$1 container
  shift
  if buildah inspect --type image "$name" >/dev/null 2>&1; then return; fi
  container=$(buildah from scratch)
  debootstrap --variant=minbase --include="$(IFS=, && echo "$*")" bookworm "$(buildah mount "$container")" >"$scratch/base.log"
  buildah config --env PATH=/rust/bin:/usr/sbin:/usr/bin --env SSL_CERT_FILE=/ca.crt --env PIP_CERT=/ca.crt "$container"
  buildah commit --quiet --rm "$container" "$name"
}
base small ca-certificates
base tools ca-certificates gcc libc6-dev make python3-venv redis-server

# The host lends the builder its Rust, its crates and the authorities that it trusts.
for target in server cli shop; do
  buildah build --quiet --file deploy/Dockerfile --target $target --tag $target \
    --build-arg BUILDER=tools --build-arg SERVER=tools --build-arg PYTHON=tools --build-arg BASE=small \
    --volume "$(rustc --print sysroot):/rust:ro" --volume "${CARGO_HOME:-$HOME/.cargo}/registry:/root/.cargo/registry" \
    --volume "$work/target:/src/target" --volume /etc/ssl/certs/ca-certificates.crt:/ca.crt:ro . >"$scratch/build.log"
done

free_port() { python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }
redis_port=$(free_port) database_port=$(free_port) dashboard_port=$(free_port) shop_port=$(free_port)
PGPASSWORD=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
export PGPASSWORD
database=postgres://shop@127.0.0.1:$database_port/postgres

# Usage: inside IMAGE COMMAND...
inside() {
  local container
  container=$(buildah from "$1")
  buildah run --volume "$scratch/config:/etc/redis-guard:ro" --env "PGPASSWORD=$PGPASSWORD" --env "REDISCLI_AUTH=$PGPASSWORD" \
    --env "REDIS_GUARD_URL=redis://127.0.0.1:$redis_port" --env "REDIS_URL=redis://127.0.0.1:$redis_port" \
    --env "DATABASE_URL=$database" "$container" -- "${@:2}" </dev/null
}

# Usage: start NAME TEXT_WHEN_READY COMMAND...
start() {
  set -m
  "${@:3}" >"$scratch/$1.log" 2>&1 &
  set +m
  pids=("$!" "${pids[@]}")
  until grep -qs "$2" "$scratch/$1.log"; do
    kill -0 "${pids[0]}"
    sleep 0.2
  done
}

# Usage: expect TEXT COMMAND...
expect() {
  local output
  output=$("${@:2}")
  if [[ $output != *"$1"* ]]; then
    echo "Expected '$1' from ${*:2}, and got: $output" >&2
    exit 1
  fi
}

mkdir "$scratch/config"
cp deploy/redis.conf "$scratch/config"
sed "s/@postgres:5432/@127.0.0.1:$database_port/" examples/fastapi/follow.toml >"$scratch/config/follow.toml"
expect 999 inside server id -u
expect 65534 inside cli id -u
expect 65534 inside shop id -u

start postgres 'ready to accept' scripts/throwaway-postgres.sh "$database_port"
psql --quiet --no-psqlrc --file examples/fastapi/schema.sql "$database"
start redis 'Ready to accept' inside server redis-server /etc/redis-guard/redis.conf \
  --requirepass "$PGPASSWORD" --bind 127.0.0.1 --port "$redis_port"
inside cli redis-guard follow /etc/redis-guard/follow.toml --setup
start follower 'up to date' inside cli redis-guard follow /etc/redis-guard/follow.toml
start dashboard http inside cli redis-guard serve --listen "127.0.0.1:$dashboard_port"
start shop 'running on' inside shop /venv/bin/uvicorn shop:app --port "$shop_port"

get() { curl --silent --write-out ' %{http_code}' "127.0.0.1:$1"; }
expect '"total":25' get "$shop_port/orders/1"
psql --quiet --no-psqlrc --command 'UPDATE orders SET total = 30' "$database"
expect '"total":30' get "$shop_port/orders/1"
expect 404 get "$shop_port/orders/77"
expect 'is ABSENT' inside cli redis-guard explain order:77 --filter orders
expect 'is INVALID' inside cli redis-guard explain order:x
expect 'policy="order:"' get "$dashboard_port/metrics"
echo "The images work."
