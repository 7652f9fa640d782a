#!/usr/bin/env bash
# Sweeps the mended example programs ten times, plainly and with --deep. A defect fails it.
set -euo pipefail
cd "$(dirname "$0")/../../scenarios/sweep"
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
for _ in $(seq "${REPEAT:-10}"); do
    "$BACKLOT" sweep ./*.scenario.toml --filter mended --out "$out"
    "$BACKLOT" sweep ./*.scenario.toml --filter mended --deep --out "$out"
done
