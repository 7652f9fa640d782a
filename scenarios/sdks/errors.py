"""Prints what the SDK raises: for each scripted error, in mid-stream, and for a refused request."""

import sys

from clients import connect


def raised(stream=False):
    try:
        return f"nothing:{client.generate(stream)}"
    except Exception as error:  # noqa: BLE001 - its type is the result
        return client.describe(error)


client = connect(sys.argv[1])
client.say("Hello")
print(*(raised() for _ in range(7)), raised(stream=True), end=" ")
client.answer([("call_unknown", "a result with no call")])
print(raised())
