#!/usr/bin/env bash
# Hermes's `mcp` extra, without which it starts no MCP server. agents.sh installs Hermes itself.
# shellcheck source=ci/install/common
source "$(dirname "$0")/common"

if ! "$TOOLS/hermes/bin/python" -c 'import importlib.util as it; exit(not it.find_spec("mcp"))'; then
    echo "installing Hermes's MCP client"
    "$TOOLS/hermes/bin/pip" install --quiet 'hermes-agent[mcp]==0.19.0'
fi
