#!/bin/sh
# clear-docker.sh DIR [--volumes]
# Removes what the agent of a data directory has made in Docker, and prints its ids.
set -eu
ours=label=aether.dir=$1

ids=$(docker container ls --all --quiet --filter "$ours")
for id in $ids; do docker container rm --force "$id"; done
for id in $(docker network ls --quiet --filter "$ours"); do docker network rm "$id"; done
# An image that is built on one of ours inherits the label, and one that is in use stays.
for id in $(docker image ls --quiet --filter "label=aether.built-for=$1" aether); do docker image rm "$id" || true; done
if [ "${2-}" = --volumes ]; then
	for id in $(docker volume ls --quiet --filter "$ours"); do docker volume rm "$id"; done
fi
