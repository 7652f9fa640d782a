#!/usr/bin/env bash
# The real agent CLIs that the presets were written for. $TOOLS/agents/bin holds them all, with a
# Node that is new enough.
# shellcheck source=ci/install/common
source "$(dirname "$0")/common"

npm_pins=(@openai/codex@0.177.3 @anthropic-ai/claude-code@2.1.358 @google/gemini-cli@0.72.0 opencode-ai@1.19.5)
folder=$TOOLS/agents

install_npm_packages() {
    [ "$(cat "$folder/pins" 2>/dev/null)" != "${npm_pins[*]}" ] || return 0
    echo "installing ${npm_pins[*]}"
    npm install --silent --no-audit --no-fund --prefix "$folder" "${npm_pins[@]}"
    echo "${npm_pins[*]}" >"$folder/pins"
}

mkdir -p "$folder/bin"
venv hermes 'hermes-agent[bedrock,vertex,anthropic]==0.19.0'
ln -sfn "$TOOLS/hermes/bin/hermes" "$folder/bin/hermes"

install_node
PATH=$TOOLS/node/bin:$PATH
if ! command -v npm >/dev/null; then
    echo "No npm here. The tests of codex, claude, gemini and opencode are skipped." >&2
    exit 0
fi
install_npm_packages
for program in codex claude gemini opencode; do
    ln -sfn "$folder/node_modules/.bin/$program" "$folder/bin/$program"
done
for program in node npx; do
    [ ! -x "$TOOLS/node/bin/$program" ] || ln -sfn "$TOOLS/node/bin/$program" "$folder/bin/$program"
done
