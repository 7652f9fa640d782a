#!/bin/sh
# Saves a setting. Usage: settings.sh in-place|atomic VALUE
set -eu
settings=$HOME/.config/app/settings

case $1 in
in-place)
    # The redirection empties the file before there is any proof of room for the new text.
    echo "theme=$2" >"$settings"
    ;;
atomic)
    trap 'rm -f "$settings.new"' EXIT
    echo "theme=$2" >"$settings.new"
    sync "$settings.new"
    mv "$settings.new" "$settings"
    sync "$(dirname "$settings")"
    ;;
esac
echo saved
