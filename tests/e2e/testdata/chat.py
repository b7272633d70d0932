"""Chats with the server at a URL through one client of the OpenAI SDK: chat.py URL

Each line of the input is a request, and each line of the output is an event. sdk_test.go has their fields.
"""

import json
import sys

import openai

# With retries, a failed request could go unnoticed.
client = openai.OpenAI(base_url=sys.argv[1] + "/v1", api_key="unused", max_retries=0, timeout=300)


def report(**event):
    print(json.dumps(event), flush=True)


def chat(question, tokens, stream):
    response = client.chat.completions.create(
        model="llm",
        messages=[{"role": "user", "content": question}],
        temperature=0,
        max_tokens=tokens,
        stream=stream,
        extra_body={"ignore_eos": True},
    )
    if not stream:
        choice = response.choices[0]
        return report(text=choice.message.content, finish=choice.finish_reason)
    finish = None
    for chunk in response:
        for choice in chunk.choices:
            finish = choice.finish_reason or finish
            if choice.delta.content:
                report(text=choice.delta.content)
    return report(finish=finish) if finish else report(error="the stream ended without a reason")


for line in sys.stdin:
    try:
        chat(**json.loads(line))
    except Exception as error:  # A stream that is cut raises an error of the SDK's HTTP library.
        report(error=repr(error))
