"""Prints a streamed answer, as each SDK's README does. Usage: stream.py SDK"""

import importlib
import sys
from typing import Any

QUESTION = [{"role": "user", "content": "What is 40 + 2?"}]


def ask_anthropic(sdk: Any) -> str:
    messages = sdk.Anthropic().messages
    with messages.stream(model="claude-sonnet-4-5", max_tokens=99, messages=QUESTION) as stream:
        return str(stream.get_final_text())


def ask_openai(sdk: Any) -> str:
    with sdk.OpenAI().responses.stream(model="gpt-4.1", input=QUESTION) as stream:
        return str(stream.get_final_response().output_text)


def ask_google(sdk: Any) -> str:
    with sdk.Client() as client:
        chunks = client.models.generate_content_stream(model="gemini-2.5-flash", contents="40 + 2?")
        return "".join(chunk.text or "" for chunk in chunks)


ASK = {"anthropic": ask_anthropic, "openai": ask_openai, "google.genai": ask_google}
print(ASK[sys.argv[1]](importlib.import_module(sys.argv[1])))
