"""A small agent on the openai SDK: it streams, and runs one tool."""

import json
import sys

import openai

TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}]

client = openai.OpenAI()
messages = [{"role": "user", "content": "What is 40 + 2?"}]
while True:
    try:
        with client.chat.completions.stream(
            model="gpt-4.1", messages=messages, tools=TOOLS
        ) as stream:
            message = stream.get_final_completion().choices[0].message
    except openai.APIConnectionError as error:
        sys.exit(f"the stream broke: {type(error).__name__}")
    if not message.tool_calls:
        print(message.content)
        break
    messages.append(message.to_dict())
    for call in message.tool_calls:
        total = sum(json.loads(call.function.arguments).values())
        messages.append({"role": "tool", "tool_call_id": call.id, "content": str(total)})
