#!/bin/sh
# Prints a streamed answer. Usage: ask.sh cut-stream|no-deadline|mended
set -eu

deadline=3
if [ "$1" = no-deadline ]; then deadline=0; fi
stream=$(curl --silent --show-error --fail --max-time "$deadline" https://api.example.com/answer)

# A stream can end cleanly and still be unfinished; only its last event tells.
if [ "$1" != cut-stream ]; then echo "$stream" | grep -q '^data: done'; fi
echo "$stream" | sed -n 's/^data: text //p' | tr '\n' ' '
