#!/usr/bin/env bash
# Gives a privileged container of Debian with Go the rest of what .ci/run needs,
# and runs that. The tests reach their containers by address, so the Docker
# engine must be this container's own.
set -euo pipefail

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends docker.io

dockerd >/var/log/dockerd.log 2>&1 &
if ! timeout 120 sh -c 'until docker info >/dev/null 2>&1; do sleep 1; done'; then
	cat /var/log/dockerd.log >&2
	exit 1
fi

# Git and Nix trust only a repository that their own user owns.
cp -R "$(dirname "$0")/.." /aether
exec /aether/.ci/run
