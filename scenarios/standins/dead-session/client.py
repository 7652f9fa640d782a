"""Calls an MCP tool for each line of stdin. With --mended, it starts a new session after a 404."""

import json
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

HEADERS = {
    "content-type": "application/json",
    "accept": "application/json, text/event-stream",
}


def post(headers, **message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    return urlopen(Request("https://memory.example.com/mcp", body, headers))


def open_session():
    client = {"name": "client", "version": "1"}
    params = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    session = post(HEADERS, id=0, method="initialize", params=params).headers["mcp-session-id"]
    headers = {**HEADERS, "mcp-session-id": session}
    post(headers, method="notifications/initialized")
    return headers


def recall(session, number):
    stream = post(session, id=number, method="tools/call", params={"name": "recall"}).read()
    return json.loads(stream.split(b"data:")[1])["result"]["content"][0]["text"]


session = open_session()
for number, _ in enumerate(sys.stdin, 1):
    try:
        answer = recall(session, number)
    except HTTPError as error:
        answer = "memory is unavailable"
        if error.code == 404 and "--mended" in sys.argv:
            session = open_session()
            answer = recall(session, number)
    print(f"call {number}: {answer}", flush=True)
