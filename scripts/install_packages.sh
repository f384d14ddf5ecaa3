#!/usr/bin/env bash
# Installs the Debian packages that are named, if any are. Options go to apt-get.
set -euo pipefail

[ $# -gt 0 ] || exit 0
names=$(printf '%s\n' "$@" | grep -v '^-' | xargs)
if ! command -v apt-get >/dev/null; then
  echo "The tests need these; install them with your package manager: $names" >&2
  exit 1
fi
sudo=$([ "$(id -u)" -eq 0 ] || echo sudo)
echo "Installing what the tests need: $names"
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null
