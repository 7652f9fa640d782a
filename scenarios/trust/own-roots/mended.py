import ssl
from urllib.error import URLError
from urllib.request import urlopen

context = ssl.create_default_context()
context.load_verify_locations("roots.pem")
try:
    with urlopen("https://updates.example.com/latest", context=context) as response:
        print(response.read().decode())
except URLError:
    print("offline")
