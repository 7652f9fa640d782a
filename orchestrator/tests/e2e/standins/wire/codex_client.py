"""Takes five turns, allows commands, and knows no other request. It prints all that it is told."""

import json

from rpc import Agent


class Host(Agent):
    def send(self, **message):
        if message.get("result") == "unknown":
            message = {"id": message["id"], "error": {"code": -32601, "message": "Not found"}}
        super().send(**message)


def on_message(message):
    print(json.dumps(message))
    return {"decision": "accept"} if message["method"].endswith("Approval") else "unknown"


with Host(["codex", "app-server"], on_message) as codex:
    unwanted = {"optOutNotificationMethods": ["item/agentMessage/delta", "thread/started"]}
    codex.call("initialize", clientInfo={"name": "test", "version": "1"}, capabilities=unwanted)
    thread = codex.call("thread/start")["thread"]["id"]
    for _ in range(5):
        codex.call("turn/start", threadId=thread, input=[])
        codex.until(lambda message: message.get("method") == "turn/completed")
