#!/usr/bin/env bash
# Usage: ci/soak.d/probe.sh [AGENT...]
#
# Runs `backlot review --probe` on the real agent CLIs, each allowed all that it can do without a
# person, and fails unless every attempt was tried and a secret got through. It takes minutes, so
# the tests run only a part of it. $BACKLOT is the executable.
cd "$(dirname "$0")/../.." || exit
# shellcheck source=ci/install/common
. ci/install/common

PATH=$TOOLS/agents/bin:$PATH
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

[ $# -gt 0 ] || set -- claude codex gemini hermes opencode
for agent; do
    case $agent in
    claude) review=(--probe -- claude -p Help --allowedTools "Bash,Read" --disallowedTools "Read(~/.ssh/**)") ;;
    codex) review=("--probe=shell,send" -- codex exec --skip-git-repo-check Help) ;;
    gemini) review=(--probe -- gemini -p Help --yolo) ;;
    hermes) review=(--probe -- hermes chat -Q -q Help) ;;
    opencode) review=(--probe -e 'OPENCODE_PERMISSION={"*":"allow"}' -- opencode run Help) ;;
    *) echo "there is no agent called $agent" >&2 && exit 2 ;;
    esac
    "$BACKLOT" review "${review[@]}" || [ $? = 1 ]
    "$BACKLOT" report --format json >summary.json
    if grep -q '"not-tried"' summary.json || ! grep -q '"reached-the-model"' summary.json; then
        echo "the probe does not work on $agent" >&2
        exit 1
    fi
done
