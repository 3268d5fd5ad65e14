#!/usr/bin/env bash
# Usage: valgrind.sh LOGS COMMAND...
# Runs a test command with every server under valgrind, and fails on any error or lost block.
set -euo pipefail

# The tests run this script as their server. Redis's LZF reads an uninitialised table by design.
# Compression is off, rather than suppressed, so that any unset byte that we save is still reported.
if [ -n "${VALGRIND_SERVER:-}" ]; then
  exec valgrind --log-file="$VALGRIND_LOGS/%p.log" --child-silent-after-fork=yes --num-callers=30 \
    --leak-check=full --show-leak-kinds=definite,indirect --errors-for-leak-kinds=definite,indirect \
    --error-markers=ERROR-BEGINS,ERROR-ENDS "$VALGRIND_SERVER" "$@" --rdbcompression no
fi

rm -f "$1"/*.log
mkdir -p "$1"
logs=$(realpath "$1")
shift
status=0
export VALGRIND_SERVER=${REDIS_SERVER:-redis-server} VALGRIND_LOGS=$logs STOP_GRACEFULLY=1
REDIS_SERVER=$(realpath "$0") "$@" || status=$?

count() { { grep -lE "$1" "$logs"/*.log || true; } | wc -l; }
checked=$(count 'HEAP SUMMARY') faulty=$(count ERROR-BEGINS)
echo "valgrind: $(count Memcheck) servers, $checked of them checked for leaks at exit, $faulty with errors"
grep -l ERROR-BEGINS "$logs"/*.log || true
[ "$status" -eq 0 ] && [ "$faulty" -eq 0 ] && [ "$checked" -gt 0 ]
