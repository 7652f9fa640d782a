import warnings

from google import genai
from google.genai import types

from . import SCHEMA, Said

# The SDK only warns of an enum value that it does not know.
warnings.filterwarnings("error", message=".*is not a valid.*")


def validate(response):
    """The SDK drops unknown keys before it validates, so this validates what was really sent."""
    if response.status_code == 200 and "enerateContent" in response.url.path:
        text = response.read().decode()
        for chunk in text.removeprefix("data: ").split("\n\ndata: "):
            if not chunk.startswith('{"error"'):
                types.GenerateContentResponse.model_validate_json(chunk)


class Gemini:
    is_vertex = False

    def __init__(self):
        options = {"client_args": {"event_hooks": {"response": [validate]}}}
        self.sdk, self.history = (
            genai.Client(vertexai=self.is_vertex, http_options=options),
            [],
        )

    def models(self):
        return [model.name.rpartition("/")[2] for model in self.sdk.models.list()]

    def say(self, text):
        self.history.append(types.UserContent(text))

    def answer(self, results):
        responses = [
            {"id": call, "name": "add", "response": {"output": text}} for call, text in results
        ]
        self.say([types.Part(function_response=response) for response in responses])

    def generate(self, stream):
        config = {"tools": [{"function_declarations": [{"name": "add", "parameters": SCHEMA}]}]}
        request = {
            "model": "gemini-3-flash-preview",
            "contents": self.history,
            "config": config,
        }
        if stream:
            chunks = list(self.sdk.models.generate_content_stream(**request))
        else:
            chunks = [self.sdk.models.generate_content(**request)]
        contents = [chunk.candidates[0].content for chunk in chunks]
        self.history += contents
        parts = [part for content in contents for part in content.parts]
        usage = chunks[-1].usage_metadata
        return Said(
            "".join(part.text for part in parts if part.text and not part.thought),
            chunks[-1].candidates[0].finish_reason.name,
            (usage.prompt_token_count, usage.candidates_token_count),
            "".join(part.text for part in parts if part.thought),
            [
                (part.function_call.id, part.function_call.args)
                for part in parts
                if part.function_call
            ],
        )

    def describe(self, error):
        return f"{type(error).__name__}:{error.status}"


class Vertex(Gemini):
    is_vertex = True


class Interactions(Gemini):
    """Sends only what is new, and names the interaction before it."""

    def __init__(self):
        super().__init__()
        self.previous = {}

    def say(self, text):
        self.history.append({"type": "user_input", "content": [{"type": "text", "text": text}]})

    def answer(self, results):
        self.history += [
            {"type": "function_result", "call_id": call, "result": text} for call, text in results
        ]

    def generate(self, stream):
        interaction = self.sdk.interactions.create(
            model="gemini-3-flash-preview",
            input=self.history,
            tools=[{"type": "function", "name": "add", "parameters": SCHEMA}],
            stream=stream,
            **self.previous,
        )
        if stream:
            events = list(interaction)
            deltas = [event.delta for event in events if event.event_type == "step.delta"]
            assert not any(getattr(it, "is_unknown", False) for it in events + deltas)
            text = "".join(delta.text for delta in deltas if delta.type == "text")
            interaction = self.sdk.interactions.get(events[-1].interaction.id)
        else:
            text = interaction.output_text
        self.history, self.previous = [], {"previous_interaction_id": interaction.id}
        steps, usage = interaction.steps, interaction.usage
        return Said(
            text,
            interaction.status,
            (usage.total_input_tokens, usage.total_output_tokens),
            "".join(part.text for step in steps if step.type == "thought" for part in step.summary),
            [(step.id, step.arguments) for step in steps if step.type == "function_call"],
        )
