# shellcheck shell=bash
# Sourced. Gives a scratch directory and a server on a free loopback port, both gone on exit.

scratch=$(mktemp -d)
server_pid=''
trap 'stop_server; rm -rf "$scratch"' EXIT

# Usage: start_server [CONFIG_FILE] [--OPTION VALUE]...
start_server() {
  local log=$scratch/server.log
  while true; do
    server_port=$((10000 + RANDOM % 22000))
    # shellcheck disable=SC2034 # for the script that sources this one
    server_url=redis://127.0.0.1:$server_port
    : >"$log"
    "${REDIS_SERVER:-redis-server}" "$@" --port "$server_port" --bind 127.0.0.1 --dir "$scratch" \
      --save '' --appendonly no >"$log" 2>&1 &
    server_pid=$!
    while kill -0 "$server_pid" 2>/dev/null; do
      if grep -q 'Ready to accept connections' "$log"; then return; fi
      sleep 0.05
    done
    server_pid=''
    if ! grep -q 'Address already in use' "$log"; then
      cat "$log" >&2
      exit 1
    fi
  done
}

stop_server() {
  if [ -n "$server_pid" ]; then
    kill "$server_pid"
    wait "$server_pid" || true
    server_pid=''
  fi
}

ask() { redis-cli -p "$server_port" "$@"; }
