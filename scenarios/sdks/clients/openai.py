import json

import openai

from . import SCHEMA, Said


def sdk(**options):
    return openai.OpenAI(max_retries=0, _strict_response_validation=True, **options)


class Chat:
    model = "gpt-4.1"

    def __init__(self):
        self.sdk, self.history = sdk(), []

    def models(self):
        return [model.id for model in self.sdk.models.list()]

    def say(self, text):
        self.history.append({"role": "user", "content": text})

    def answer(self, results):
        self.history += [
            {"role": "tool", "tool_call_id": call, "content": text} for call, text in results
        ]

    def generate(self, stream):
        tools = [{"type": "function", "function": {"name": "add", "parameters": SCHEMA}}]
        request = {"model": self.model, "messages": self.history, "tools": tools}
        if stream:
            with self.sdk.chat.completions.stream(
                **request, stream_options={"include_usage": True}
            ) as events:
                completion = events.get_final_completion()
        else:
            completion = self.sdk.chat.completions.create(**request)
        choice, usage = completion.choices[0], completion.usage
        message = choice.message
        self.history.append(message.to_dict())
        return Said(
            message.content or "",
            choice.finish_reason,
            (usage.prompt_tokens, usage.completion_tokens),
            getattr(message, "reasoning_content", ""),
            [(call.id, json.loads(call.function.arguments)) for call in message.tool_calls or []],
        )

    def describe(self, error):
        return type(error).__name__


class Azure(Chat):
    def __init__(self):
        self.sdk = openai.AzureOpenAI(max_retries=0, _strict_response_validation=True)
        self.history = []


class OnBedrock(Chat):
    model = "openai.gpt-oss-120b"

    def __init__(self):
        from openai.providers import bedrock

        self.sdk, self.history = sdk(provider=bedrock(endpoint="runtime")), []


class VertexChat(Chat):
    model = "google/gemini-3-flash-preview"
    models = None

    def __init__(self):
        import google.auth.transport.requests

        account, project = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])
        account.refresh(google.auth.transport.requests.Request())
        url = f"https://aiplatform.googleapis.com/v1/projects/{project}/locations/global/endpoints/openapi"
        self.sdk, self.history = sdk(base_url=url, api_key=account.token), []


class Responses(Chat):
    """Sends the whole history each time, with its reasoning encrypted."""

    def answer(self, results):
        self.history += [
            {"type": "function_call_output", "call_id": call, "output": text}
            for call, text in results
        ]

    def generate(self, stream):
        tools = [{"type": "function", "name": "add", "parameters": SCHEMA, "strict": False}]
        response = self.create(
            stream,
            {"model": "gpt-5", "input": self.history, "tools": tools, "store": False},
        )

        def of_type(name):
            return [item for item in response.output if item.type == name]

        return Said(
            response.output_text,
            response.status,
            (response.usage.input_tokens, response.usage.output_tokens),
            "".join(part.text for item in of_type("reasoning") for part in item.summary),
            [(item.call_id, json.loads(item.arguments)) for item in of_type("function_call")],
        )

    def create(self, stream, request):
        if stream:
            with self.sdk.responses.stream(**request) as events:
                response = self.last(events)
        else:
            response = self.sdk.responses.create(**request)
        self.history += [item.to_dict() for item in response.output]
        return response

    def last(self, events):
        for event in events:
            if event.type == "error":
                raise Failed(event.error.code or event.error.type)
            if event.type == "response.failed":
                raise Failed(event.response.error.code)
            if event.type == "response.completed":
                return event.response

    def describe(self, error):
        return str(error) if isinstance(error, Failed) else type(error).__name__


class ResponsesSocket(Responses):
    """Sends only what is new, on one WebSocket."""

    def __init__(self):
        super().__init__()
        self.socket, self.previous = self.sdk.responses.connect().enter(), None

    def create(self, stream, request):
        self.socket.send(
            {
                "type": "response.create",
                "previous_response_id": self.previous,
                **request,
            }
        )
        response = self.last(self.socket)
        openai.types.responses.Response.model_validate(response.to_dict())
        self.history, self.previous = [], response.id
        return response


class Failed(Exception):
    """The Responses API reports these as events, and the SDK raises nothing."""
