#!/bin/sh
# Writes vendorHash into package.nix. As in buildGoModule, it is the hash of what
# `go mod vendor` makes of the source set. It needs Go and Nix, but no nixpkgs.
set -eu
cd "$(dirname "$0")"

work=$(mktemp -d)
work=$(cd "$work" && pwd -P) # Nix refuses a store behind a symbolic link
trap 'chmod -R u+w "$work" && rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM

nix() { command nix --extra-experimental-features nix-command --option build-users-group "" "$@"; }

# A store of its own keeps the sources out of the user's.
export NIX_STORE_DIR="$work/store" NIX_STATE_DIR="$work/state" NIX_LOG_DIR="$work/log"
source=$(nix eval --store local --raw --file source.nix)
GOWORK=off "${GO:-go}" -C "$source" mod vendor -o "$work/vendor"
hash=$(nix hash path "$work/vendor")

sed "s|vendorHash = \".*\";|vendorHash = \"$hash\";|" package.nix >"$work/package.nix"
grep -F "$hash" "$work/package.nix"
cat "$work/package.nix" >package.nix
