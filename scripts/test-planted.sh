#!/usr/bin/env bash
# Usage: test-planted.sh TARGET_DIR
# Plants a fault in a copy of the module, the follower and the Python client, and runs the whole with
# each in turn. Each run must end with the breach that is expected.
set -euo pipefail

target=$1
copy=$target/planted
rm -rf "$copy"
mkdir -p "$copy/target" "$copy/logs"
git ls-files -z | tar --null --files-from - --create | tar --extract --directory "$copy"
# So that only what is planted is compiled again.
cp -a "$target/release" "$copy/target"
cd "$copy"

plant() {
  local file=$1 right=$2 wrong=$3 text
  text=$(<"$file")
  if [[ $text != *"$right"* ]]; then
    echo "$file no longer has: $right" >&2
    exit 1
  fi
  printf '%s\n' "${text/"$right"/"$wrong"}" >"$file"
}

# A load that a change has overtaken still fills.
plant crates/engine/src/cache/write.rs '(entry.is_held_by(*token) || is_late)' '(is_late | true)'
# A new row's id is not added to the filter if it ends in 00.
plant crates/cli/src/follow/effects.rs '.filter(|_| is_added)' '.filter(|_| is_added && !id.ends_with(b"00"))'
# A read uses the proof of a barrier that was sent before it began.
plant clients/python/src/redis_guard/_client/barriers.py 'barrier.proof = await self._send(queue)' \
  'barrier.proof = self.__dict__[queue.key] = self.__dict__.get(queue.key) or await self._send(queue)'
for package in redis-guard redis-guard-cli; do
  cargo build --locked --release --quiet --target-dir target --package $package
done

is_caught() {
  local part=$1 breach=$2
  if (cd logs && env "$3" "$target/release/whole") >"$part.log" 2>&1; then
    echo "The fault in the $part was not caught." >&2
    return 1
  fi
  grep --max-count 1 "^BREACH $breach" "$part.log" || { cat "$part.log" && false; }
}

is_caught module 'in .*: an old value' GUARD_MODULE="$copy/target/release/libredis_guard.so"
is_caught follower 'in .*00: not found, though it exists' GUARD_CLI="$copy/target/release/redis-guard"
is_caught client 'in python' PYTHONPATH="$copy/clients/python/src"
