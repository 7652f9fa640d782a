#!/bin/sh
# Does a job with a worker in the background. Usage: runner.sh orphans|mended
set -eu

[ -p /tmp/jobs ] || mkfifo /tmp/jobs
if [ "$1" = mended ]; then
    # However the runner ends, the worker then meets the end of its input.
    exec 3<>/tmp/jobs
    exec 4</tmp/jobs
    head -n 1 <&4 3>&- &
else
    # The worker holds its own input open, so only a job can end it.
    exec 3<>/tmp/jobs
    head -n 1 <&3 &
fi
sleep 0.2
echo job >&3
wait
