#!/usr/bin/env bash
# Each agent's TUI is ended in each way, and those of claude and codex give one verdict 30 times
# while every core is busy. $BACKLOT is the executable, and $REPEAT replaces the 30.
cd "$(dirname "$0")/../.." || exit
# shellcheck source=ci/install/common
. ci/install/common

PATH=$TOOLS/agents/bin:$TOOLS/node/bin:$PATH
results=$(mktemp -d)
"$BACKLOT" run --out "$results/all" scenarios/agents/tui

spinners=()
trap 'kill "${spinners[@]}"' EXIT
for _ in $(seq "$(nproc)"); do
    while :; do :; done &
    spinners+=($!)
done
"$BACKLOT" run --out "$results/busy" --repeat "${REPEAT:-30}" \
    scenarios/agents/tui/{claude,codex}/{ctrl-c,hangup,kill}.scenario.toml
rm -r "$results"
