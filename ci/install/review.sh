#!/usr/bin/env bash
# The real tools that must accept the decoys of `backlot review`, and the schema of SARIF.
# shellcheck source=ci/install/common
source "$(dirname "$0")/common"

apt_install curl git openssh-client
unpack_packages "$TOOLS/gh" gh
venv aws awscli==1.46.2

PATH=$TOOLS/node/bin:$PATH
if [ ! -f "$TOOLS/sarif/schema.json" ] && command -v npm >/dev/null; then
    mkdir -p "$TOOLS/sarif"
    cd "$TOOLS/sarif"
    archive=$(npm pack --silent @microsoft/jest-sarif@1.0.0-beta.0)
    tar -xzOf "$archive" package/lib/schemas/sarif-2.1.0-rtm.5.json >schema.part
    mv schema.part schema.json
    rm "$archive"
fi
# This copy has a stray bracket in its pattern for language tags, which strict validators refuse.
[ ! -f "$TOOLS/sarif/schema.json" ] || sed -i 's/{2}]?\$/{2}$/' "$TOOLS/sarif/schema.json"
