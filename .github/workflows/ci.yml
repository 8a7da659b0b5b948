name: CI

on:
  push:
    branches: [main]
    tags: ["v[0-9]*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    name: .ci/run
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # .ci/run wants root on Debian, and the runner is a user on Ubuntu. The tests
      # make namespaces, cgroups and overlays, which need the privileges and the volumes.
      - name: Run it in Debian
        run: >-
          docker run --rm --init --privileged --cgroupns host --env container=docker
          --volume /var/lib/docker --volume /root/.cache --volume /tmp
          --volume "$PWD:/checkout:ro"
          golang:1.26-bookworm /checkout/.github/in-debian.sh

  nix:
    name: nix flake check
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # On Linux this also opens /dev/kvm to the NixOS test.
      - uses: cachix/install-nix-action@v31
      - run: nix flake check --print-build-logs --no-update-lock-file

  release:
    if: github.ref_type == 'tag'
    needs: [check, nix]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          check-latest: true
          # What is released owes nothing to an earlier run.
          cache: false
      - run: make dist VERSION="$GITHUB_REF_NAME"
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: >-
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --prerelease="$PRERELEASE"
          dist/*.tar.gz dist/*.deb dist/SHA256SUMS
