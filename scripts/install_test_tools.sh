#!/usr/bin/env bash
# The tests drive a real browser, nginx and Podman, and run the system's tools in a sandbox.
set -euo pipefail
cd "$(dirname "$0")/.."

missing=()
command -v chromium >/dev/null || command -v google-chrome >/dev/null || missing+=(chromium)
PATH=$PATH:/usr/sbin command -v nginx >/dev/null || missing+=(nginx)
PATH=/usr/local/bin:/usr/bin command -v npm >/dev/null || missing+=(npm)
PATH=/usr/local/bin:/usr/bin command -v git-lfs >/dev/null || missing+=(git-lfs)
PATH=/usr/local/bin:/usr/bin command -v gh >/dev/null || missing+=(gh)
PATH=/usr/local/bin:/usr/bin command -v podman >/dev/null || missing+=(podman)
PATH=/usr/local/bin:/usr/bin:/usr/sbin command -v runc >/dev/null || missing+=(runc)
PATH=/usr/bin command -v ssh >/dev/null || missing+=(openssh-client)
/usr/bin/python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
scripts/install_packages.sh "${missing[@]}"

# The stand-in for GitHub's sign-in needs Node 22. Later versions of that name are another package.
if [ ! -x .tools/node/bin/node ]; then
  if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$PWD/.tools/node" --channel conda-forge nodejs=22
  else
    npm install --silent --global --prefix .tools/node node@22
  fi
fi
if [ ! -d .tools/emulate/node_modules/emulate ]; then
  PATH=$PWD/.tools/node/bin:$PATH npm install --silent --prefix .tools/emulate emulate@0.12.2
fi
if [ ! -d .tools/vite/node_modules/vite ]; then
  PATH=$PWD/.tools/node/bin:$PATH npm install --silent --prefix .tools/vite vite@8.3.4
fi
if [ ! -d .tools/axe/node_modules/axe-core ]; then
  PATH=$PWD/.tools/node/bin:$PATH npm install --silent --prefix .tools/axe axe-core@4.14.1
fi

# The stand-in for GitHub is checked against one file of this package, which is 400 MB unpacked.
if [ ! -f .tools/api.github.com.json ]; then
  download=$(mktemp -d .tools/openapi.XXXXXX)
  trap 'rm -rf "$download"' EXIT
  PATH=$PWD/.tools/node/bin:$PATH npm pack --silent --pack-destination "$download" \
    @octokit/openapi@24.0.0 >/dev/null
  tar -xzf "$download"/*.tgz -C "$download" package/generated/api.github.com.json
  mv "$download/package/generated/api.github.com.json" .tools/
fi

# Every server that a test starts shares these.
PATH=$PWD/.tools/node/bin:$PATH .venv/bin/crabfleet agents install --data-dir .tools/agents claude pi gemini >/dev/null
