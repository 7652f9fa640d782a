#!/usr/bin/env bash
# A real OAuth and OpenID Connect client, for the `oauth` fake.
# shellcheck source=ci/install/common
source "$(dirname "$0")/common"

venv oauth authlib==1.9.6 requests==2.33.0
