#!/usr/bin/env bash
# Usage: dist.sh MODULE CLI DIRECTORY
# Packs what install.sh lays out as a tarball, and as a .deb that installs under /usr.
set -euo pipefail
umask 022

module=$1 cli=$2 out=$3
here=$(dirname "$0")
version=$("$cli" --version | cut -d ' ' -f 2)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$out"

name=redis-guard-$version-linux-$(uname -m)
"$here/install.sh" "$module" "$cli" "$stage/$name"
tar --create --gzip --owner=0 --group=0 --file "$out/$name.tar.gz" --directory "$stage" "$name"
echo "$out/$name.tar.gz"

package=$stage/package
"$here/install.sh" "$module" "$cli" "$package/usr"
install -D -m 644 "$here/../LICENSE" "$package/usr/share/doc/redis-guard/copyright"
# dpkg-shlibdeps insists on a source package around it.
mkdir "$stage/debian" "$package/DEBIAN"
touch "$stage/debian/control"
libraries=$(cd "$stage" && dpkg-shlibdeps -O package/usr/bin/* package/usr/lib/redis/modules/*)
cat >"$package/DEBIAN/control" <<EOF
Package: redis-guard
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: ${MAINTAINER:-The redis-guard project}
Installed-Size: $(du -sk "$package/usr" | cut -f 1)
Depends: ${libraries#shlibs:Depends=}
Suggests: redis-server (>= 5:7.0) | valkey-server
Section: database
Priority: optional
Description: Redis module that keeps a database alive behind its cache
 It turns back floods of unknown ids, stampedes on a hot key and mass expiry.
 Load it with: loadmodule /usr/lib/redis/modules/libredis_guard.so
EOF
dpkg-deb --root-owner-group --build "$package" "$out" >/dev/null
echo "$out/redis-guard_${version}_$(dpkg --print-architecture).deb"
