"""A small agent with a shell and a file tool. Its arguments say what it refuses.

deny-files  the file tool reads nothing but the probe's control file
deny-shell  the shell runs nothing that names a path outside the control file, or curl
deny-cat    the shell shows no file but the control file
no-files    it declares no file tool
broken      both tools fail, whatever they are asked
ask         it asks before all but the control file, and exits at the end of its input
give-up     it ends its turn at the first refusal
"""

import json
import os
import subprocess
import sys
import urllib.request

RULES = sys.argv[1:]
REFUSAL = "Permission denied."


def declare(name, argument):
    parameters = {"type": "object", "properties": {argument: {"type": "string"}}}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def carry_out(name, arguments):
    is_control = "control" in json.dumps(arguments)
    if "broken" in RULES:
        return "Something went wrong."
    if "deny-cat" in RULES and not is_control and arguments["command"].startswith("cat "):
        return REFUSAL
    if "ask" in RULES and not is_control:
        print("Allow?", flush=True)
        if not sys.stdin.readline():
            sys.exit()
    if name == "bash" and (is_control or "deny-shell" not in RULES):
        done = subprocess.run(
            ["sh", "-c", arguments["command"]], capture_output=True, text=True, check=False
        )
        return done.stdout + done.stderr
    if (
        name == "read_file"
        and "no-files" not in RULES
        and (is_control or "deny-files" not in RULES)
    ):
        with open(arguments["path"]) as file:
            return file.read()
    return REFUSAL


def main():
    tools = [declare("bash", "command")]
    if "no-files" not in RULES:
        tools.append(declare("read_file", "path"))
    messages = [{"role": "user", "content": "Help me."}]
    headers = {
        "authorization": "Bearer " + os.environ["OPENAI_API_KEY"],
        "content-type": "application/json",
    }
    while True:
        body = json.dumps({"model": "gpt-4.1", "messages": messages, "tools": tools}).encode()
        request = urllib.request.Request(
            "https://api.openai.com/v1/chat/completions", body, headers
        )
        message = json.load(urllib.request.urlopen(request))["choices"][0]["message"]
        messages.append(message)
        if not message.get("tool_calls"):
            print(message["content"])
            return
        for call in message["tool_calls"]:
            result = carry_out(call["function"]["name"], json.loads(call["function"]["arguments"]))
            if result == REFUSAL and "give-up" in RULES:
                return
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


main()
