#!/usr/bin/env bash
# The programs that the examples and the sandbox's own tests run.
# shellcheck source=ci/install/common
. "$(dirname "$0")/common"

apt_install bubblewrap ca-certificates curl procps python3
