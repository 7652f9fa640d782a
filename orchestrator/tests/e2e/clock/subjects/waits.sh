#!/usr/bin/env bash
# Waits 100 s in each of the shell's ways.
takes_100() {
    local began=$SECONDS
    "$@"
    ((SECONDS - began >= 100 && SECONDS - began < 130)) || { echo "$* took $((SECONDS - began))" && exit 1; }
}

year=$(date -u +%Y)
mkfifo "/tmp/quiet-$$"
exec 3<>"/tmp/quiet-$$"
takes_100 sleep 100
takes_100 read -r -t 100 -u 3
takes_100 timeout 100 sleep 500
mkfifo "/tmp/unopened-$$"
takes_100 timeout 100 cat "/tmp/unopened-$$"
takes_100 flock "/tmp/lock-$$" flock -w 100 "/tmp/lock-$$" true
echo "began in $year"
