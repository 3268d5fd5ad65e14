#!/usr/bin/env bash
# Usage: test-arm64.sh WORK_DIR
# Cross-builds both programs for arm64, and runs the engine's and the commands' tests under QEMU.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$1
triple=aarch64-unknown-linux-gnu
[ -x "$work/rust/bin/cargo" ] || micromamba create --yes --quiet --override-channels --channel conda-forge \
  --prefix "$work/rust" --no-deps rust=1.94 rust-std-x86_64-unknown-linux-gnu=1.94 "rust-std-$triple=1.94"
root=$work/debian
if [ ! -x "$root/usr/bin/redis-server" ]; then
  fakeroot /usr/sbin/debootstrap --arch=arm64 --variant=minbase --include=redis-server --download-only bookworm "$root" >/dev/null
  for package in "$root"/var/cache/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
fi

emulator="qemu-aarch64-static -L $root"
printf '#!/bin/sh\nexec %s %s "$@" --ignore-warnings ARM64-COW-BUG\n' "$emulator" "$root/usr/bin/redis-server" >"$work/redis-server"
chmod +x "$work/redis-server"

(
  export PATH=$work/rust/bin:$PATH CARGO_TARGET_DIR=$work/target BINDGEN_EXTRA_CLANG_ARGS=--sysroot=/usr/aarch64-linux-gnu
  export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=$emulator
  cargo build --locked --release --target $triple --package redis-guard
  cargo build --locked --target $triple --package redis-guard-cli
  cargo run --locked --quiet --target $triple --package redis-guard-cli -- --version
  cargo test --locked --quiet --target $triple --package guard-engine
)

# The clock's tests preload a library that is built for the host.
REDIS_SERVER=$work/redis-server GUARD_MODULE=$work/target/$triple/release/libredis_guard.so \
  cargo test --locked --quiet --workspace --test server -- --skip clock::
