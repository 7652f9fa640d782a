#!/usr/bin/env bash
# The vendors' official JavaScript SDKs, and LangChain as a real user of embeddings.
# It takes the Node that agents.sh installs, if there is one.
# shellcheck source=ci/install/common
source "$(dirname "$0")/common"

pins=(
    openai@7.79.0 ws@8.23.4 @smithy/hash-node@4.5.2
    @anthropic-ai/sdk@1.25.0 @anthropic-ai/bedrock-sdk@1.4.2 @anthropic-ai/vertex-sdk@1.2.3
    @google/genai@3.6.1
    @aws-sdk/client-bedrock-runtime@3.1197.0 @aws-sdk/client-bedrock@3.1184.0
    @langchain/core@1.5.1 @langchain/openai@1.8.5 @langchain/classic@1.0.50
)
folder=$TOOLS/sdks-js
PATH=$TOOLS/node/bin:$PATH

if [ "$(cat "$folder/pins" 2>/dev/null)" != "${pins[*]}" ]; then
    command -v npm >/dev/null || apt_install nodejs npm
    echo "installing ${pins[*]}"
    npm install --prefix "$folder" --no-audit --no-fund --silent --legacy-peer-deps "${pins[@]}"
    echo "${pins[*]}" >"$folder/pins"
fi
