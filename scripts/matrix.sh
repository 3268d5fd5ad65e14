#!/usr/bin/env bash
# Usage: matrix.sh 'SERVER...' 'ROW...' TEST_COMMAND...
# Runs those rows of matrix.txt on each server; if none is named, the rows that list the server.
# A failure does not stop it.
set -euo pipefail

here=$(dirname "$0")
table=$(grep -v '^#' "$here/matrix.txt")
read -ra servers <<<"$1"
read -ra rows <<<"${2:-$(cut -d ' ' -f 1 <<<"$table" | xargs)}"
are_named=$2
shift 2

results=() status=0
for server in "${servers[@]}"; do
  binary=$("$here/servers.sh" "$server")
  for row in "${rows[@]}"; do
    if ! read -r _ settings releases selection < <(grep "^$row " <<<"$table"); then
      echo "scripts/matrix.txt has no row '$row'" >&2
      exit 2
    fi
    [[ -n $are_named || ,$releases, == *,${server#*-},* ]] || continue
    echo "== $server, $row: $settings"
    read -ra tests <<<"$selection"
    # Tests spend much of their time waiting: for a replica, or for a cluster's first two seconds.
    threads=$(($(getconf _NPROCESSORS_ONLN) * 3))
    SECONDS=0 result=ok
    REDIS_SERVER=$binary SERVER_SETTINGS=$settings RUST_TEST_THREADS=${RUST_TEST_THREADS:-$threads} \
      "$@" --quiet --no-fail-fast "${tests[@]}" || result=FAILED status=1
    results+=("$(printf '%-12s %-10s %4d s  %s' "$server" "$row" "$SECONDS" "$result")")
  done
done
printf '%s\n' "${results[@]}"
exit "$status"
