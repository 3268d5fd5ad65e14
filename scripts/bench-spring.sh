#!/usr/bin/env bash
# Usage: GUARD_MODULE=... [HEAP=1g] bench-spring.sh JAR [ARGUMENT]
# Runs a Java benchmark against a server of its own.
set -euo pipefail

# shellcheck source=scripts/throwaway-server.sh
source "$(dirname "$0")/throwaway-server.sh"

start_server --loadmodule "$GUARD_MODULE"
java "-Xms${HEAP:-1g}" "-Xmx${HEAP:-1g}" -jar "$1" "$server_url" "${@:2}"
