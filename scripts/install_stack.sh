#!/usr/bin/env bash
# Tests of the scaled-out stack start their own PostgreSQL and Redis, and make network namespaces.
set -euo pipefail

missing=()
compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || command -v initdb >/dev/null || missing+=(postgresql)
command -v redis-server >/dev/null || missing+=(redis-server)
PATH=$PATH:/usr/sbin command -v ip >/dev/null || missing+=(iproute2)
"$(dirname "$0")/install_packages.sh" "${missing[@]}"
