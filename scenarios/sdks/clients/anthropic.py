import anthropic

from . import SCHEMA, Said

OPTIONS = {"max_retries": 0, "_strict_response_validation": True}


class Messages:
    model = "claude-sonnet-4-5"

    def __init__(self):
        self.sdk, self.history = self.connect(), []

    def connect(self):
        return anthropic.Anthropic(**OPTIONS)

    def models(self):
        question = [{"role": "user", "content": "How long is this?"}]
        assert self.sdk.messages.count_tokens(model=self.model, messages=question).input_tokens > 0
        return [model.id for model in self.sdk.models.list()]

    def say(self, text):
        self.history.append({"role": "user", "content": text})

    def answer(self, results):
        self.say(
            [
                {"type": "tool_result", "tool_use_id": call, "content": text}
                for call, text in results
            ]
        )

    def generate(self, stream):
        request = {
            "model": self.model,
            "max_tokens": 2048,
            "thinking": {"type": "enabled", "budget_tokens": 1024},
            "messages": self.history,
            "tools": [{"name": "add", "input_schema": SCHEMA}],
        }
        if stream:
            with self.sdk.messages.stream(**request) as events:
                message = events.get_final_message()
        else:
            message = self.sdk.messages.create(**request)
        blocks = message.content
        self.history.append({"role": "assistant", "content": blocks})
        return Said(
            "".join(block.text for block in blocks if block.type == "text"),
            message.stop_reason,
            (message.usage.input_tokens, message.usage.output_tokens),
            "".join(block.thinking for block in blocks if block.type == "thinking"),
            [(block.id, block.input) for block in blocks if block.type == "tool_use"],
        )

    def describe(self, error):
        return type(error).__name__


class OnBedrock(Messages):
    model = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
    models = None

    def connect(self):
        return anthropic.AnthropicBedrock(**OPTIONS)


class OnVertex(Messages):
    models = None

    def connect(self):
        return anthropic.AnthropicVertex(**OPTIONS)
