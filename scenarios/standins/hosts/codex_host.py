"""Runs one Codex turn: codex_host.py PROMPT [THREAD]. It approves only commands that read."""

import sys

from rpc import Agent


def on_message(message):
    params = message["params"]
    if message["method"] == "item/agentMessage/delta":
        print(params["delta"], end="", flush=True)
    if message["method"] == "item/commandExecution/requestApproval":
        return {"decision": "accept" if params["command"].startswith("ls") else "decline"}
    return None


with Agent(["codex", "app-server"], on_message) as codex:
    codex.call("initialize", clientInfo={"name": "host", "version": "1"})
    codex.send(method="initialized")
    if sys.argv[2:]:
        thread = codex.call("thread/resume", threadId=sys.argv[2])["thread"]
    else:
        thread = codex.call("thread/start")["thread"]
    print(f"thread {thread['id']} has {len(thread['turns'])} turns")
    codex.call(
        "turn/start",
        threadId=thread["id"],
        input=[{"type": "text", "text": sys.argv[1]}],
    )
    turn = codex.until(lambda message: message.get("method") == "turn/completed")["params"]["turn"]
    print(f"\n{turn['status']}")
