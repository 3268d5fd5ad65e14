#!/usr/bin/env bash
# Usage: build-release.sh COMMIT LIBRARY
# Builds that commit, and leaves nothing but the module and, beside it, the command.
set -euo pipefail

commit=$1 library=$2
root=$(dirname "$0")/..
if ! git -C "$root" cat-file -e "$commit^{commit}"; then
  echo "This needs a clone that has commit $commit. Try: git fetch --unshallow" >&2
  exit 1
fi

mkdir -p "$(dirname "$library")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git -C "$root" archive "$commit" | tar --extract --directory "$work"
cargo build --locked --release --package redis-guard --package redis-guard-cli \
  --manifest-path "$work/Cargo.toml" --target-dir "$work/target"
cp "$work/target/release/redis-guard" "$(dirname "$library")"
cp "$work/target/release/$(basename "$library")" "$library"
