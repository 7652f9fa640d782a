#!/usr/bin/env bash
# The steps of action.yml. Inputs arrive as variables, so that none is ever read as code.
set -euo pipefail

source=$(realpath "$(dirname "$0")/../..")
prefix=$RUNNER_TEMP/backlot
backlot=$prefix/bin/backlot

# Identifies the build: these sources, on this system.
fingerprint() {
    cd "$source"
    local sum
    sum=$({
        uname -m
        cat /etc/os-release
        find Cargo.toml Cargo.lock orchestrator netns fakes images -type f -print0 | sort -z | xargs -0 sha256sum
    } | sha256sum)
    echo "fingerprint=${sum%% *}" >>"$GITHUB_OUTPUT"
}

install_backlot() {
    if [ -n "$INPUT_BINARY" ]; then
        install -D "$INPUT_BINARY" "$backlot"
    elif [ ! -x "$backlot" ]; then
        local toolchain
        toolchain=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$source/Cargo.toml")
        rustup toolchain install "$toolchain" --profile minimal --no-self-update
        cargo "+$toolchain" install --locked --path "$source/orchestrator" --root "$prefix"
    fi
    echo "$prefix/bin" >>"$GITHUB_PATH"
    if grep -qsx 1 /proc/sys/kernel/apparmor_restrict_unprivileged_userns; then
        "$backlot" doctor --apparmor-profile | sudo apparmor_parser --replace
    fi
}

run() {
    local paths args
    mapfile -t paths < <(grep . <<<"$INPUT_PATHS")
    read -ra args <<<"${INPUT_ARGS//$'\n'/ }"
    exec "$backlot" run --out "$INPUT_OUT" "${args[@]}" -- "${paths[@]}"
}

case $1 in
fingerprint) fingerprint ;;
install) install_backlot ;;
run) run ;;
*) exit 2 ;;
esac
