import ssl
from urllib.error import URLError
from urllib.request import urlopen

# The bug: only the roots that ship with the program count, so it fails behind
# any proxy that inspects TLS.
context = ssl.create_default_context(cafile="roots.pem")
try:
    with urlopen("https://updates.example.com/latest", context=context) as response:
        print(response.read().decode())
except URLError:
    print("offline")
