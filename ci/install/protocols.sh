#!/bin/bash
# The official MCP and ACP SDKs and a JSON Schema validator: real peers for the stand-ins.
# shellcheck source=ci/install/common
source "$(dirname "$0")/common"

venv protocols mcp==2.4.1 jsonschema==4.26.0

pins=(@modelcontextprotocol/sdk@1.32.3 @agentclientprotocol/sdk@2.12.1 zod@4.6.7)
folder=$TOOLS/protocols-js
if [ "$(cat "$folder/pins" 2>/dev/null)" != "${pins[*]}" ]; then
    command -v npm >/dev/null || apt_install nodejs npm
    echo "installing ${pins[*]}"
    npm install --prefix "$folder" --no-audit --no-fund --silent "${pins[@]}"
    echo "${pins[*]}" >"$folder/pins"
fi
