"""Starts `opencode serve`, runs one turn, and answers its asks only once both have come."""

import json
import subprocess
from urllib.request import Request, urlopen

server = subprocess.Popen(["opencode", "serve", "--port=0"], stdout=subprocess.PIPE, text=True)
url = next(line for line in server.stdout if "listening on" in line).split()[-1]


def post(path, **body):
    request = Request(url + path, json.dumps(body).encode(), {"content-type": "application/json"})
    return json.loads(urlopen(request).read() or "null")


events = (json.loads(line[5:]) for line in urlopen(f"{url}/event") if line.startswith(b"data:"))
next(events)
post("/mcp", name="notes", config={"type": "remote", "url": "http://127.0.0.1:8931/mcp"})
post(
    f"/session/{post('/session')['id']}/prompt_async",
    parts=[{"type": "text", "text": "Deploy"}],
)

asks = {}
for event in events:
    kind, properties = event["type"], event["properties"]
    if kind.endswith(".asked"):
        asks[kind] = properties["id"]
    if len(asks) == 2:
        post(f"/question/{asks.pop('question.asked')}/reply", answers=[["staging"]])
        post(f"/permission/{asks.pop('permission.asked')}/reply", reply="once")
    if kind == "message.part.delta":
        print(properties["delta"], end="", flush=True)
    if kind == "session.idle":
        break
else:
    raise SystemExit(f"the server went away with status {server.wait()}")
server.terminate()
server.wait()
