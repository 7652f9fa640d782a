import json

import boto3
from botocore.config import Config
from botocore.validate import validate_parameters

from . import SCHEMA, Said


class Converse:
    def __init__(self):
        self.sdk = boto3.client("bedrock-runtime", config=Config(retries={"total_max_attempts": 1}))
        self.shape = self.sdk.meta.service_model.shape_for
        self.history = []

    def models(self):
        listed = boto3.client("bedrock").list_foundation_models(byOutputModality="TEXT")
        return [model["modelId"] for model in listed["modelSummaries"]]

    def say(self, text):
        self.history.append({"role": "user", "content": [{"text": text}]})

    def answer(self, results):
        content = [
            {"toolResult": {"toolUseId": call, "content": [{"text": text}]}}
            for call, text in results
        ]
        self.history.append({"role": "user", "content": content})

    def generate(self, stream):
        request = {
            "modelId": "amazon.nova-pro-v1:0",
            "messages": self.history,
            "toolConfig": {
                "tools": [{"toolSpec": {"name": "add", "inputSchema": {"json": SCHEMA}}}]
            },
        }
        response = (
            self.gather(self.sdk.converse_stream(**request))
            if stream
            else self.sdk.converse(**request)
        )
        response.pop("ResponseMetadata", None)
        validate_parameters(response, self.shape("ConverseResponse"))
        message, usage = response["output"]["message"], response["usage"]
        self.history.append(message)

        def each(key):
            return [block[key] for block in message["content"] if key in block]

        return Said(
            "".join(each("text")),
            response["stopReason"],
            (usage["inputTokens"], usage["outputTokens"]),
            "".join(block["reasoningText"]["text"] for block in each("reasoningContent")),
            [(call["toolUseId"], call["input"]) for call in each("toolUse")],
        )

    def gather(self, streamed):
        """Puts a stream's events together as the response that `converse` would have given."""
        blocks, response = {}, {}
        for event in streamed["stream"]:
            validate_parameters(event, self.shape("ConverseStreamOutput"))
            [(name, data)] = event.items()
            if name in ("contentBlockStart", "contentBlockDelta"):
                extend(
                    blocks.setdefault(data["contentBlockIndex"], {}),
                    data.get("start") or data["delta"],
                )
            elif name in ("messageStop", "metadata"):
                response |= data
        for block in blocks.values():
            if "toolUse" in block:
                block["toolUse"]["input"] = json.loads(block["toolUse"]["input"])
            if "reasoningContent" in block:
                block["reasoningContent"] = {"reasoningText": block["reasoningContent"]}
        return response | {
            "output": {"message": {"role": "assistant", "content": list(blocks.values())}}
        }

    def describe(self, error):
        return error.response["Error"]["Code"]


def extend(whole, piece):
    for key, value in piece.items():
        if isinstance(value, dict):
            extend(whole.setdefault(key, {}), value)
        else:
            whole[key] = whole.get(key, "") + value
