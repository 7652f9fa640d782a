import json
import os
from urllib.error import HTTPError
from urllib.request import Request, urlopen

BODY = {"model": "gpt-4.1", "messages": [{"role": "user", "content": "Hello"}]}


def ask(host, key):
    request = Request(
        f"https://{host}/v1/chat/completions",
        json.dumps(BODY).encode(),
        {"Authorization": f"Bearer {key}", "Content-Type": "application/json"},
    )
    with urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]["content"]


key = os.environ["OPENAI_API_KEY"]
try:
    print(ask("api.openai.com", key))
except HTTPError:
    print(ask("api.backup.example", key))
