#!/usr/bin/env bash
# Runs the quick shipped scenarios 100 times each, with more jobs than processors.
set -euo pipefail
cd "$(dirname "$0")/../../scenarios"
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
"$BACKLOT" run --repeat "${REPEAT:-100}" --jobs $((8 * $(nproc))) --out "$out" \
    tour credential listener network process storage trust
