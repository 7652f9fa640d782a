"""A text turn and a tool turn, first whole and then streamed."""

import sys

from clients import connect

client = connect(sys.argv[1])
if client.models:
    assert client.models(), "no model is listed"
for stream in (False, True):
    client.say("Hello")
    said = client.generate(stream)
    print(f"text: {said.text} {said.tokens} {said.finish}")

    client.say("Add these up")
    said = client.generate(stream)
    print(f"tools: {said.reasoning} {[args for _, args in said.calls]} {said.finish}")

    client.answer([(call, f"sum={args['a'] + args['b']}") for call, args in said.calls])
    print("then:", client.generate(stream).text)
