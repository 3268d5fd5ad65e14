#!/usr/bin/env bash
# Usage: databases.sh 'NAME...' COMMAND...
# Runs the command for each database, with DATABASE_SERVER naming its server. A failure does not stop
# it. `postgresql` and `mariadb` are the system's; a name such as mysql-8.4 or postgresql-18 is
# installed from conda-forge into the target directory, once.
set -euo pipefail

here=$(dirname "$0")
servers=${CARGO_TARGET_DIR:-$(cd "$here/.." && pwd)/target}/servers
read -ra names <<<"$1"
shift

# Usage: from_conda NAME PROGRAM PACKAGE...
from_conda() {
  local prefix=$servers/$1 program=$2
  shift 2
  if [ ! -x "$prefix/bin/$program" ]; then
    echo "Installing $* into $prefix; that needs micromamba on the PATH" >&2
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
  fi
  echo "$prefix/bin/$program"
}

status=0
for name in "${names[@]}"; do
  release=${name#*-}
  case $name in
    postgresql) "$here/need.sh" postgres; server= ;;
    mariadb) "$here/need.sh" mariadbd; server=$(PATH=$PATH:/usr/sbin command -v mariadbd) ;;
    postgresql-*) server=$(from_conda "$name" postgres "postgresql=$release") ;;
    mysql-*) server=$(from_conda "$name" mysqld "mysql-server=$release" "mysql-client=$release") ;;
    *) echo "Unknown database '$name': try postgresql, mariadb or mysql-8.4" >&2 && exit 2 ;;
  esac
  echo "== $name"
  env -u DATABASE_SERVER ${server:+"DATABASE_SERVER=$server"} "$@" || status=1
done
exit "$status"
