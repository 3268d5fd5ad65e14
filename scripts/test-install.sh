#!/usr/bin/env bash
# Usage: test-install.sh TARGET_DIRECTORY
# Installs each way into a scratch directory, and reads through what was installed.
set -euo pipefail

target=$(realpath "$1")
root=$(realpath "$(dirname "$0")/..")
# shellcheck source=scripts/throwaway-server.sh
source "$root/scripts/throwaway-server.sh"
cd "$scratch"

expect() {
  if [ "$2" != "$1" ]; then
    echo "FAILED on line ${BASH_LINENO[0]}: expected '$1', got '$2'" >&2
    exit 1
  fi
}

read_through() {
  local prefix=$1 token
  cat >redis.conf <<EOF
loadmodule "$prefix/lib/redis/modules/libredis_guard.so"
include "$prefix/share/redis-guard/examples/payments.conf"
EOF
  cmp "$root/deploy/alerts.yml" "$prefix/share/redis-guard/alerts.yml"
  cmp "$root/deploy/grafana.json" "$prefix/share/redis-guard/grafana.json"
  start_server "$scratch/redis.conf"
  seq 1 10 | "$prefix/bin/redis-guard" --url "$server_url" load payments --error-rate 0.000001
  expect ABSENT "$(ask GUARD.GET payment:11 FILTER payments 11 | sed -n 1p)"
  token=$(ask GUARD.GET payment:7 FILTER payments 7 | sed -n 3p)
  expect OK "$(ask GUARD.SETJITTER payment:7 paid TOKEN "$token")"
  expect 'HIT paid' "$(ask GUARD.GET payment:7 FILTER payments 7 | sed -n 1,2p | xargs)"
  stop_server
  expect 'complete -F' "$(bash -c 'source "$0" && complete -p redis-guard' \
    "$prefix/share/bash-completion/completions/redis-guard" | sed 's/ -o [a-z]*//g' | cut -d ' ' -f 1,2)"
  expect '#compdef redis-guard' "$(head -n 1 "$prefix"/share/zsh/*/_redis-guard)"
  grep -q '^complete -c redis-guard' "$prefix/share/fish/vendor_completions.d/redis-guard.fish"
}

files_under() { find "$1" -type f; }

make --no-print-directory -C "$root" dist DIST="$scratch/dist"

echo '== the tarball'
mkdir unpacked
tar --extract --file dist/*.tar.gz --directory unpacked --strip-components 1
read_through "$scratch/unpacked"

echo '== the .deb'
# A database of its own, so that the system's is left alone. That one knows no libc.
mkdir -p system/var/lib/dpkg/{info,updates}
touch system/var/lib/dpkg/status
dpkg_here() {
  PATH=$PATH:/usr/sbin:/sbin dpkg --root="$scratch/system" --log=/dev/null --force-not-root \
    --ignore-depends=libc6,libgcc-s1 "$@"
}
dpkg_here --install dist/*.deb
read_through "$scratch/system/usr"
# It finds the command, and has no setting that systemd does not know.
expect '' "$(systemd-analyze verify --root=system --recursive-errors=no redis-guard-follow.service 2>&1)"
dpkg_here --purge redis-guard
expect '' "$(files_under system | grep -v '^system/var/' || true)"

echo '== a clone of a git URL'
git clone --quiet "file://$root" clone
# The dependencies are already compiled. The project's own code is not taken over.
mkdir clone/target
cp -a "$target/release" clone/target/
(
  cd clone
  unset CARGO_TARGET_DIR
  cargo clean --quiet --release --package redis-guard --package redis-guard-cli
  make --no-print-directory install PREFIX="$scratch/my prefix"
  rm -rf target
)
read_through "$scratch/my prefix"
make --no-print-directory -C clone uninstall PREFIX="$scratch/my prefix"
expect '' "$(files_under 'my prefix')"

echo 'All three installations work.'
