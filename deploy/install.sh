#!/bin/sh
# Installs this clone as a systemd service, or upgrades to it. Run it as root.
#
# Each release gets a folder of its own, so no file changes under a session that is running.
set -eu
umask 022
source=$(cd "$(dirname "$0")/.." && pwd)
home=/opt/crabfleet
release=$home/releases/$(date -u +%Y%m%dT%H%M%SZ)

[ "$(id -u)" = 0 ] || { echo "Run this as root." >&2; exit 1; }
id crabfleet > /dev/null 2>&1 ||
  useradd --system --create-home --home-dir /var/lib/crabfleet --shell /usr/sbin/nologin crabfleet
install -d -m 700 -o crabfleet /var/lib/crabfleet /var/backups/crabfleet
install -d $home/releases /etc/crabfleet
[ -e /etc/crabfleet/environment ] || install -m 600 "$source/deploy/environment" /etc/crabfleet/

# The system's Python, since the server's user could not read one in root's home.
python=${PYTHON:-/usr/bin/python3}
"$python" "$source/scripts/fetch_uv.py" $home/uv
UV_PROJECT_ENVIRONMENT=$release $home/uv sync --project "$source" --python "$python" --quiet \
  --frozen --no-dev --no-editable --reinstall-package crabfleet --link-mode copy

previous=$(readlink $home/current || true)
ln -sfn "$release" $home/current
for old in "$home"/releases/*; do
  [ "$old" = "$release" ] || [ "$old" = "$previous" ] ||
    echo "$old/" | grep -qsFf - /proc/[0-9]*/cmdline || rm -rf "$old"
done

install -m 755 "$source/deploy/crabfleet-server" /usr/local/bin/
install -m 644 "$source"/deploy/systemd/* /etc/systemd/system/
systemctl daemon-reload
systemctl try-restart crabfleet.service crabfleet-machine.service
echo "Crabfleet is installed in $release, with its settings in /etc/crabfleet/environment."
