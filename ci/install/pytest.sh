#!/usr/bin/env bash
# pytest, to run an existing test suite under `backlot exec`.
# shellcheck source=ci/install/common
. "$(dirname "$0")/common"

venv pytest pytest==9.2.0
