#!/usr/bin/env bash
# A real browser for report.html, and the library that drives it.
# shellcheck source=ci/install/common
. "$(dirname "$0")/common"

apt_install chromium fonts-dejavu-core
venv browser playwright==1.66.1
