#!/usr/bin/env bash
# Usage: need.sh THING...
# Installs whichever of the things are missing, with apt. Where it cannot, it names their packages
# and fails.
set -euo pipefail

here=$(dirname "$0")

has() { command -v "$1" >/dev/null 2>&1; }

has_libclang() {
  local dir
  for dir in "${LIBCLANG_PATH:-/nonexistent}" /usr/lib /usr/lib64 /usr/lib/*-linux-* /usr/lib/llvm*/lib \
    /Library/Developer/CommandLineTools/usr/lib /opt/homebrew/opt/llvm/lib; do
    if compgen -G "$dir/libclang.*" >/dev/null || compgen -G "$dir/libclang-[0-9]*.so*" >/dev/null; then
      return 0
    fi
  done
  return 1
}

is_present() {
  case $1 in
    libclang) has_libclang ;;
    redis-server) has "${REDIS_SERVER:-redis-server}" ;;
    postgres) has postgres || compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null ;;
    mariadbd) PATH=$PATH:/usr/sbin has mariadbd ;;
    *) has "$1" ;;
  esac
}

missing=()
for thing in "$@"; do
  is_present "$thing" || missing+=("$thing")
done
[ ${#missing[@]} -gt 0 ] || exit 0
echo "Missing: ${missing[*]}" >&2

if [ -n "${REDIS_SERVER:-}" ] && [[ " ${missing[*]} " == *" redis-server "* ]]; then
  echo "REDIS_SERVER is set to '$REDIS_SERVER', which is not a program." >&2
  exit 1
fi

packages=''
for thing in "${missing[@]}"; do
  names=$(awk -v thing="$thing" '$1 == thing { $1 = ""; print }' "$here/packages.txt")
  packages+=${names:- $thing}
done

if ! has apt-get; then
  echo "Install what Debian calls$packages, then try again." >&2
  exit 1
fi

install="apt-get update -qq && DEBIAN_FRONTEND=noninteractive"
install+=" apt-get install -y -qq --no-install-recommends$packages"
echo "Installing: $install" >&2
if [ "$(id -u)" -eq 0 ]; then
  sh -c "$install"
elif has sudo && { sudo -n true 2>/dev/null || { [ -t 0 ] && sudo -v; }; }; then
  sudo sh -c "$install"
else
  printf 'That needs root. Run this, then try again:\n  sudo sh -c '\''%s'\''\n' "$install" >&2
  exit 1
fi
