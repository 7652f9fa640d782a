"""A small MCP client, over streamable HTTP."""

import itertools
import json
from urllib.request import Request, urlopen


class Session:
    def __init__(self):
        self.ids = itertools.count(1)
        self.headers = {
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
        }
        hello = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "example", "version": "1"},
        }
        response = self.post(id=next(self.ids), method="initialize", params=hello)
        self.headers["Mcp-Session-Id"] = response.headers["Mcp-Session-Id"]
        self.headers["Mcp-Protocol-Version"] = hello["protocolVersion"]
        self.post(method="notifications/initialized")

    def post(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        return urlopen(Request("https://tools.example.com/mcp", body, self.headers))

    def call(self, tool):
        params = {"name": tool, "arguments": {}}
        response = self.post(id=next(self.ids), method="tools/call", params=params)
        events = [line[5:] for line in response if line.startswith(b"data:")]
        return json.loads(events[-1])["result"]["content"][0]["text"]
