"""A small application on three SDKs. It knows nothing of backlot."""

import json

import anthropic
import openai
import redis
from pydantic import BaseModel
from pydantic_ai import Agent, ToolOutput

GPT, CLAUDE = "gpt-4.1", "claude-sonnet-5"
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


class Forecast(BaseModel):
    city: str
    celsius: int


def temperature(city: str) -> int:
    """The temperature in a city."""
    return {"Oslo": -3, "Lima": 24}[city]


def ask_openai(question):
    tools = [{"type": "function", "function": {"name": "temperature", "parameters": CITY}}]
    messages = [{"role": "user", "content": question}]
    with openai.OpenAI() as client:
        while True:
            answer = client.chat.completions.create(model=GPT, messages=messages, tools=tools)
            message = answer.choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message)
            for call in message.tool_calls:
                result = temperature(**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": str(result)})


def forecast_openai(question):
    with openai.OpenAI() as client:
        return client.responses.parse(model=GPT, input=question, text_format=Forecast).output_parsed


def ask_anthropic(question):
    tools = [{"name": "temperature", "input_schema": CITY}]
    messages = [{"role": "user", "content": question}]
    with anthropic.Anthropic() as client:
        while True:
            request = {"model": CLAUDE, "max_tokens": 1024, "messages": messages, "tools": tools}
            with client.messages.stream(**request) as stream:
                message = stream.get_final_message()
            calls = [block for block in message.content if block.type == "tool_use"]
            if not calls:
                return message.content[-1].text
            results = [
                {"type": "tool_result", "tool_use_id": c.id, "content": str(temperature(**c.input))}
                for c in calls
            ]
            messages.append({"role": "assistant", "content": message.content})
            messages.append({"role": "user", "content": results})


def forecast_anthropic(question):
    messages = [{"role": "user", "content": question}]
    with anthropic.Anthropic() as client:
        return client.messages.parse(
            model=CLAUDE, max_tokens=1024, messages=messages, output_format=Forecast
        ).parsed_output


def forecaster(model):
    return Agent(model, tools=[temperature], output_type=ToolOutput(Forecast))


def ask_once(question):
    """As `ask_openai`, with the answers kept in Redis."""
    with redis.Redis(decode_responses=True) as cache:
        if (answer := cache.get(question)) is None:
            answer = ask_openai(question)
            cache.set(question, answer, ex=3600)
        return answer
