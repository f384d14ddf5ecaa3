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
"$(dirname "$0")/install_packages.sh" --no-install-recommends xfonts-base "${missing[@]}"
