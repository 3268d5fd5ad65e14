#!/usr/bin/env bash
# Stands in for the server that CALLGRIND_SERVER names, and runs it under callgrind.
exec valgrind --quiet --tool=callgrind --callgrind-out-file=profile --compress-strings=no \
  --compress-pos=no "$CALLGRIND_SERVER" "$@" --hz 1
