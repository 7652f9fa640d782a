#!/usr/bin/env bash
# Kills backlot at 1,000 moments of a run that makes sandboxes ahead, and looks for what it left.
set -euo pipefail
guarantee=$(realpath "$(dirname "$0")/../../orchestrator/tests/e2e/guarantee")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/project" "$work/results"
cp "$guarantee/busy.toml" "$work/project/busy.scenario.toml"
cd "$work/project"
python3 "$guarantee/kill.py" "$BACKLOT" 1000
