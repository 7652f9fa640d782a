#!/bin/sh
# Places an order, and tries again if that fails. Usage: order.sh duplicate|mended
set -eu

for attempt in 1 2; do
    # The shop knows a repeat by its key, so the key must not change between attempts.
    key=order-7
    if [ "$1" = duplicate ]; then key=order-7-$attempt; fi
    if curl --silent --fail --max-time 3 --data '' "https://shop.example.com/$key"; then exit; fi
done
exit 1
