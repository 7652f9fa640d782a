import sys
import uuid
from urllib.request import Request, urlopen

headers = {"Idempotency-Key": str(uuid.uuid4())}
for _attempt in range(3):
    try:
        urlopen(Request("https://orders.example.com/", b"a piano", headers))
    except OSError:
        continue
    print("ordered")
    break
else:
    sys.exit("the server cannot be reached")
