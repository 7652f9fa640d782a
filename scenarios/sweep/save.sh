#!/bin/sh
# Saves a setting. Usage: save.sh in-place|unsynced|mended
set -eu

if [ "$1" = in-place ]; then
    echo theme=dark >settings
    exit
fi
echo theme=dark >"settings.$$"
if [ "$1" = mended ]; then sync "settings.$$"; fi
mv "settings.$$" settings
