import sys
import uuid
from urllib.request import Request, urlopen

for _attempt in range(3):
    # The bug: each attempt has a key of its own, so a retry is a second order.
    headers = {"Idempotency-Key": str(uuid.uuid4())}
    try:
        urlopen(Request("https://orders.example.com/", b"a piano", headers))
    except OSError:
        continue
    print("ordered")
    break
else:
    sys.exit("the server cannot be reached")
