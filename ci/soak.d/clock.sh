#!/usr/bin/env bash
# Usage: ci/soak.d/clock.sh [languages | soak]...
#
# The virtual clock's long tests. `languages` waits in every way in seven languages, in 1999 and in
# 2039, and under a nested bubblewrap. `soak` makes 10,000 requests over each route while every
# processor is busy. $BACKLOT names a binary to test instead of building one.
cd "$(dirname "$0")/../.." || exit
# shellcheck source=ci/install/common
. ci/install/common

if [ -z "${BACKLOT:-}" ]; then
    cargo build --locked
    BACKLOT=$PWD/target/debug/backlot
fi
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill; rm -rf "$work"' EXIT
cp -r orchestrator/tests/e2e/clock/. "$work"

languages() {
    apt_install bubblewrap default-jdk-headless gcc golang-go nodejs python3
    rustc --edition 2024 -C target-feature=+crt-static -o "$work/subjects/rust" "$work/subjects/waits.rs"
    (
        cd "$work/subjects"
        gcc -O1 -pthread -o c waits.c
        CGO_ENABLED=0 go build -o go waits.go
        javac Waits.java
    )
    "$BACKLOT" run --out "$work/languages" "$work/languages.scenario.toml"
}

soak() {
    for _ in $(seq "${BUSY_LOOPS:-$(nproc)}"); do
        sh -c 'while :; do :; done' &
    done
    REQUESTS=10000 "$BACKLOT" run --out "$work/soak" "$work/soak.scenario.toml"
}

[ $# -gt 0 ] || set -- languages soak
for test in "$@"; do
    case $test in
    languages) languages ;;
    soak) soak ;;
    *) echo "no test is called $test" >&2 && exit 2 ;;
    esac
done
