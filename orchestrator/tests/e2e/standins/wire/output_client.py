"""Allows an ACP agent its command, and then follows one MCP resource."""

import json

from rpc import Agent


def show(message):
    print(json.dumps(message))
    return {"outcome": {"outcome": "selected", "optionId": "allow_once"}}


with Agent(["copilot", "--acp"], show) as agent:
    agent.call("initialize", protocolVersion=1)
    session = agent.call("session/new", cwd="/", mcpServers=[])["sessionId"]
    agent.call("session/prompt", sessionId=session, prompt=[])

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
with Agent(["notes"], lambda message: None) as server:
    wanted = {"_meta": META, "notifications": {"resourceSubscriptions": ["notes://a"]}}
    server.send(id="listen", method="subscriptions/listen", params=wanted)
    server.until(lambda message: "acknowledged" in message["method"])
    server.send(id="touch", method="tools/call", params={"_meta": META, "name": "touch"})
    show(server.until(lambda message: "method" in message))
