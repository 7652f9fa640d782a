#!/usr/bin/env bash
# What builds, lints and tests clients/node: the packages of its lock file, and a real Redis.
# shellcheck source=ci/install/common
. "$(dirname "$0")/common"

install_node
PATH=$TOOLS/node/bin:$PATH
if ! command -v npm >/dev/null; then
    echo "No npm here. clients/node is not built, linted or tested." >&2
    exit 0
fi

client=$(dirname "$0")/../../clients/node
folder=$TOOLS/node-client
mkdir -p "$folder/bin"
if ! cmp --silent "$client/package-lock.json" "$folder/pins"; then
    echo "installing the packages of clients/node"
    cp "$client"/{package.json,package-lock.json} "$folder"
    npm ci --silent --no-audit --no-fund --ignore-scripts --prefix "$folder"
    cp "$client/package-lock.json" "$folder/pins"
fi
ln -sfn "$(command -v node)" "$folder/bin/node"

# The package redis-server would start a server. It holds only this link into redis-tools.
apt_install redis-tools
ln -sfn /usr/bin/redis-check-rdb "$folder/bin/redis-server"
