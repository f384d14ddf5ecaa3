#!/usr/bin/env bash
# The desktop tests share a real X display and sound server, and view it with TigerVNC.
# x11vnc is the peer in benchmarks/desktop.py.
set -euo pipefail

missing=()
for pair in Xvfb:xvfb xterm:xterm xclip:xclip xrandr:x11-xserver-utils x11vnc:x11vnc \
  xtigervncviewer:tigervnc-viewer pulseaudio:pulseaudio pacat:pulseaudio-utils \
  Xtigervnc:tigervnc-standalone-server openbox:openbox pgrep:procps; do
  command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
done
[ ${#missing[@]} -gt 0 ] || exit 0

if ! command -v apt-get >/dev/null; then
  echo "The desktop tests need these; install them with your package manager: ${missing[*]}" >&2
  exit 1
fi
sudo=$([ "$(id -u)" -eq 0 ] || echo sudo)
echo "Installing what the desktop tests need: ${missing[*]}"
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
  xfonts-base "${missing[@]}" >/dev/null
