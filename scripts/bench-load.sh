#!/usr/bin/env bash
# Usage: bench-load.sh CLI MODULE
# Times whole runs of `redis-guard load` against a server on loopback, and prints the median of five.
set -euo pipefail

cli=$1 module=$2
# shellcheck source=scripts/throwaway-server.sh
source "$(dirname "$0")/throwaway-server.sh"
start_server --loadmodule "$module"

seq 1000000001 1010000000 >"$scratch/ids.txt"
awk 'BEGIN { print "status,id,note" } { print "PAID," $1 ",\"gift, wrapped\"" }' "$scratch/ids.txt" >"$scratch/table.csv"

measure() {
  local name=$1 ids=$2
  shift 2
  for _ in 1 2 3 4 5; do
    ask FLUSHALL >/dev/null
    /usr/bin/time -f '%e %M' "$cli" --url "$server_url" load f "$@" 2>&1 >/dev/null
  done | sort -n | awk -v name="$name" -v ids="$ids" '
    NR == 3 { seconds = $1 }
    $2 > peak { peak = $2 }
    END { printf "%-36s %5.2f s %5.1fM ids/s %5.1f MiB\n", name, seconds, ids / seconds / 1e6, peak / 1024 }'
}

measure "10M ids, a file" 1e7 "$scratch/ids.txt"
measure "10M ids, a CSV column" 1e7 "$scratch/table.csv" --column id
measure "10M ids, a file, 64 shards" 1e7 "$scratch/ids.txt" --shards 64
measure "50M ids, a command" 5e7 --capacity 100000000 -- seq 1000000001 1050000000
