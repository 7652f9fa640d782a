"""One conversation, in the words of each official SDK.

Every response is validated against the SDK's own models. No client sets a base URL, except the
one for Vertex's OpenAI-compatible endpoint, which is how Google documents it.
"""

import importlib
from dataclasses import dataclass, field

SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
}


@dataclass
class Said:
    text: str
    finish: str
    tokens: tuple
    reasoning: str = ""
    # Pairs of an id and the arguments.
    calls: list = field(default_factory=list)


def connect(name):
    """`name` is a module of this package and one of its classes, such as `openai.Chat`."""
    module, client = name.split(".")
    return getattr(importlib.import_module(f"{__name__}.{module}"), client)()
