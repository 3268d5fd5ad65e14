#!/usr/bin/env bash
# Usage: servers.sh NAME    such as redis-8.8, redis-7.0.4 or valkey-9.1
# Prints the path of that server's binary. It is the system's if that is the right release (Debian 12
# has redis-7.0); otherwise it is installed from conda-forge into the target directory, once.
set -euo pipefail

if [[ ! ${1:-} =~ ^(redis|valkey)-([0-9]+\.[0-9]+(\.[0-9]+)?)$ ]]; then
  echo "Usage: servers.sh NAME, such as redis-8.8 or valkey-9.1" >&2
  exit 2
fi
program=${BASH_REMATCH[1]}-server release=${BASH_REMATCH[2]}
prefix=${CARGO_TARGET_DIR:-$(cd "$(dirname "$0")/.." && pwd)/target}/servers/$1

is_that_release() { [[ $("$1" --version 2>/dev/null) == *" v=$release"[.\ ]* ]]; }

for binary in "$(command -v "$program" || true)" "$prefix/bin/$program"; do
  if is_that_release "$binary"; then
    echo "$binary"
    exit 0
  fi
done

if ! command -v micromamba >/dev/null; then
  echo "$1 comes from conda-forge, which needs micromamba on the PATH. Install that, or test" >&2
  echo "a server of your own with: REDIS_SERVER=/path/to/$program make test" >&2
  exit 1
fi
echo "Installing $program $release into $prefix" >&2
rm -rf "$prefix"
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
  "$program=$release" >&2
echo "$prefix/bin/$program"
