#!/usr/bin/env bash
# Usage: GUARD_MODULE=... GUARD_CLI=... example-spring.sh JAR
# Runs Redis, PostgreSQL, its replica, a follower and two instances of the shop on loopback, until Ctrl-C.
set -euo pipefail

jar=$1
here=$(dirname "$0")
# shellcheck source=scripts/throwaway-server.sh
source "$here/throwaway-server.sh"

pids=()
trap 'stop_all' EXIT
trap 'exit 0' INT TERM

# Last started, first stopped. Ctrl-C may have reached some of them already.
stop_all() {
  trap '' INT TERM
  for pid in "${pids[@]}" $server_pid; do
    kill "$pid" 2>/dev/null || true
    wait "$pid" || true
  done
  rm -rf "$scratch"
}

# Usage: start NAME TEXT_WHEN_READY FUNCTION
# The function listens on $port. If that is taken, another is tried.
start() {
  local log=$scratch/$1.log
  echo "Starting $1"
  while true; do
    port=$((10000 + RANDOM % 22000))
    : >"$log"
    "$3" >"$log" 2>&1 &
    pids=("$!" "${pids[@]}")
    while kill -0 "${pids[0]}" 2>/dev/null; do
      if grep -q "$2" "$log"; then return; fi
      sleep 0.2
    done
    pids=("${pids[@]:1}")
    if ! grep -q 'already in use' "$log"; then
      cat "$log" >&2
      exit 1
    fi
  done
}

primary() { exec "$here/throwaway-postgres.sh" "$port"; }
replica() { exec "$here/throwaway-postgres.sh" "$port" "${PRIMARY#*:}"; }
shop() { exec java -XX:TieredStopAtLevel=1 -jar "$jar" "--server.port=$port"; }
follower() {
  local follow=("$GUARD_CLI" follow "postgres://shop@$PRIMARY/postgres" --url "$REDIS_URL"
    --table charges --id order_id --prefix guard:charges:)
  "${follow[@]}" --setup
  exec "${follow[@]}"
}

PGPASSWORD=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
export PGPASSWORD

start_server --loadmodule "$GUARD_MODULE"
export REDIS_URL=$server_url
start primary 'ready to accept' primary
export PRIMARY=127.0.0.1:$port
start replica 'ready to accept' replica
export REPLICA=127.0.0.1:$port
start shop-a 'Started Shop' shop
a=127.0.0.1:$port
start shop-b 'Started Shop' shop
b=127.0.0.1:$port
start follower 'up to date' follower

cat <<TEXT

The shop is at $a and $b. Try these in another terminal:

  An order, a batch, and a customer's list
    curl $a/orders/7
    curl '$b/orders?ids=6,7,8,999999'
    curl '$b/customers/2/orders?paid=false'
  A payment that rolls back, one that commits, and the other instance's view
    curl $a/orders/7/payment -d card=declined -d coupon=SAVE10
    curl $a/orders/7/payment -d card=visa -d coupon=SAVE10
    curl $b/orders/7 $b/orders/7/charge $b/coupons/SAVE10 '$b/customers/2/orders?paid=true'
  Orders that do not exist, and how many the filter turned away
    curl -s '$a/orders/[900001-900500]' >/dev/null
    curl '$a/actuator/metrics/redis.guard.reads?tag=outcome:absent'
  Guessed coupons, and how many went to the replica
    curl -s '$a/coupons/GUESS[1-500]' >/dev/null
    curl $a/actuator/metrics/redis.guard.probes

Redis is at $REDIS_URL, and the logs are in $scratch. Ctrl-C stops everything.
TEXT
wait
