#!/bin/sh
# Replaces the notes through a temporary file. Usage: notes.sh unsynced|synced TEXT
set -eu

echo "$2" >notes.new
# Without this the new name can reach the disk before the data does.
if [ "$1" = synced ]; then sync notes.new; fi
mv notes.new notes
if [ "$1" = synced ]; then sync .; fi
echo saved
