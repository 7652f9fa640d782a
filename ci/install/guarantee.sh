#!/usr/bin/env bash
# What the tests of confinement and credential tracing run, beyond the base programs.
# shellcheck source=ci/install/common
. "$(dirname "$0")/common"

apt_install brotli bsdextrautils lz4 openssl perl-base util-linux xxd xz-utils zip zstd
