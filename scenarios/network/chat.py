"""The part of a chat client that the stream examples share."""

import json
import os
import urllib.request


def choices(question, timeout=None):
    """Yields the choice of each streamed chunk."""
    body = {
        "model": "gpt-4.1",
        "stream": True,
        "messages": [{"role": "user", "content": question}],
    }
    request = urllib.request.Request(
        "https://api.openai.com/v1/chat/completions",
        data=json.dumps(body).encode(),
        headers={
            "Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}",
            "Content-Type": "application/json",
        },
    )
    with urllib.request.urlopen(request, timeout=timeout) as response:
        for line in response:
            if line.startswith(b"data: {"):
                yield from json.loads(line[6:])["choices"]


def text(chunks):
    return "".join(choice["delta"].get("content") or "" for choice in chunks)
