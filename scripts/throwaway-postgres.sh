#!/usr/bin/env bash
# Usage: PGPASSWORD=... throwaway-postgres.sh PORT [PRIMARY_PORT]
# Runs an empty PostgreSQL on loopback for the user "shop", or a streaming replica of one.
# SIGTERM stops it and removes its files.
set -euo pipefail

port=$1
primary_port=${2:-}

for programs in /usr/lib/postgresql/*/bin; do PATH=$PATH:$programs; done

as_owner=(env)
home=$(mktemp -d)
trap 'stop' EXIT
cd "$home"

stop() {
  trap '' INT TERM
  # Unlike SIGKILL, this takes the backends and the shared memory with it.
  if [ -n "${server_pid:-}" ]; then kill -QUIT "$server_pid" 2>/dev/null || true; fi
  wait
  rm -rf "$home"
}

printf '%s\n' "$PGPASSWORD" >password
# PostgreSQL refuses to run as root.
if [ "$(id -u)" -eq 0 ]; then
  chown -R nobody .
  as_owner=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups env "HOME=$home")
fi

if [ -z "$primary_port" ]; then
  "${as_owner[@]}" initdb --pgdata data --username shop --pwfile password --auth scram-sha-256 \
    --no-sync --locale C --encoding UTF8
else
  "${as_owner[@]}" pg_basebackup --pgdata data --username shop --host 127.0.0.1 \
    --port "$primary_port" --write-recovery-conf --checkpoint fast --no-sync
fi

"${as_owner[@]}" postgres -D data -p "$port" --listen_addresses=127.0.0.1 --fsync=off --wal_level=logical \
  --unix_socket_directories= --shared_preload_libraries=pg_stat_statements --lc_messages=C &
server_pid=$!
wait "$server_pid"
