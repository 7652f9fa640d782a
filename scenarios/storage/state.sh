#!/bin/sh
# Records a visit in the state folder. Usage: state.sh trusting|careful
state=$HOME/.local/state/app

if [ "$1" = careful ] && [ -e "$state" ] && [ ! -d "$state" ]; then
    mv "$state" "$state.bak"
fi
# Something exists under that name, so it is taken for the folder.
[ -e "$state" ] || mkdir -p "$state"
echo visit >>"$state/history" && echo recorded
