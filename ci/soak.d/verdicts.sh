#!/usr/bin/env bash
# Runs each shipped scenario that needs no SDK or agent 100 times, with more jobs than processors.
set -euo pipefail
cd "$(dirname "$0")/../../scenarios"
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
"$BACKLOT" run --repeat "${REPEAT:-100}" --jobs $((8 * $(nproc))) --out "$out" \
    tour credential listener network process storage trust
