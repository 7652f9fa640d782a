#!/usr/bin/env bash
# What sweeps found in real programs still shows, and a sweep of 30 runs finds hermes's cut stream.
set -euo pipefail
tools=${BACKLOT_TEST_TOOLS:-/var/tmp/backlot-test-tools}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$(dirname "$0")/../../scenarios" "$work"
cd "$work/scenarios"
cp -r "$tools/savers-js/node_modules" sweep/real
PATH=$tools/agents/bin:$PATH

# Two environments have a python3, and the tag says which one a scenario needs.
PATH=$tools/savers/bin:$PATH "$BACKLOT" run sweep/found --tag savers --timeout 5m
PATH=$tools/sdks/bin:$PATH "$BACKLOT" run sweep/found --skip-tag savers --timeout 5m

"$BACKLOT" sweep agents/hermes/openai.scenario.toml --max-runs 30 --out hermes || [ $? = 1 ]
ls hermes/*-silent-after-truncate.scenario.toml
