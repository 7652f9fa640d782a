"""One question through the openai SDK, with its default timeout and retries."""

import openai

messages = [{"role": "user", "content": "Hello"}]
completion = openai.OpenAI().chat.completions.create(model="gpt-4.1", messages=messages)
print(completion.choices[0].message.content)
