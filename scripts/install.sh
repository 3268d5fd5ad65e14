#!/usr/bin/env bash
# Usage: install.sh MODULE CLI PREFIX
set -euo pipefail

module=$1 cli=$2 prefix=$3
root=$(dirname "$0")/..
share=$prefix/share/redis-guard

for built in "$module" "$cli"; do
  if [ ! -f "$built" ]; then
    echo "$built is not built. Run 'make build cli' first, as a user who has cargo." >&2
    exit 1
  fi
done

(umask 022 && mkdir -p "$prefix"/lib/{redis/modules,systemd/system} "$prefix/bin" "$share/examples")
# `install` makes a new file, so a server that has loaded the old one is not disturbed.
# Redis refuses a module that is not executable.
install -m 755 "$module" "$prefix/lib/redis/modules/"
install -m 755 "$cli" "$prefix/bin/"
install -m 644 "$root"/examples/config/*.conf "$share/examples/"
install -m 644 "$root"/deploy/{alerts.yml,follow-alerts.yml,grafana.json} "$root/LICENSE" "$share/"
install -m 644 "$root/deploy/redis-guard-follow.service" "$prefix/lib/systemd/system/"

install_completions() {
  local file=$prefix/share/$2
  (umask 022 && mkdir -p "$(dirname "$file")" && "$cli" completions "$1" >"$file")
}
install_completions bash bash-completion/completions/redis-guard
install_completions fish fish/vendor_completions.d/redis-guard.fish
# Debian's zsh reads site-functions only under /usr/local.
if [[ $prefix = */usr && -f /etc/debian_version ]]; then
  install_completions zsh zsh/vendor-completions/_redis-guard
else
  install_completions zsh zsh/site-functions/_redis-guard
fi
