#!/usr/bin/env bash
# Popular libraries that save state, for scenarios/sweep/real and what was found in them.
# shellcheck source=ci/install/common
source "$(dirname "$0")/common"

manifest=$(dirname "$0")/../../scenarios/sweep/real/package.json
folder=$TOOLS/savers-js
PATH=$TOOLS/node/bin:$PATH

venv savers tinydb==4.9.0 python-dotenv==1.2.5
if ! cmp -s "$manifest" "$folder/pins"; then
    command -v npm >/dev/null || apt_install nodejs npm
    echo "installing the packages of $manifest"
    install -D -m 644 "$manifest" "$folder/package.json"
    npm install --prefix "$folder" --no-audit --no-fund --silent
    cp "$manifest" "$folder/pins"
fi
