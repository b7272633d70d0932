"""Uses a router through the OpenAI SDK, and prints the result as JSON: router.py URL KEY list | MODEL"""

import json
import sys

import openai

url, key, what = sys.argv[1:]
client = openai.OpenAI(base_url=url + "/v1", api_key=key, max_retries=0, timeout=300)


def chat():
    request = dict(model=what, messages=[{"role": "user", "content": "Hello"}], max_tokens=8, temperature=0, extra_body={"ignore_eos": True})
    chunks = list(client.chat.completions.create(**request, stream=True, stream_options={"include_usage": True}))
    usages = [chunks[-1].usage, client.chat.completions.create(**request).usage]
    return {"chunks": len(chunks), "input": sum(u.prompt_tokens for u in usages), "output": sum(u.completion_tokens for u in usages)}


try:
    print(json.dumps({"models": [model.id for model in client.models.list()]} if what == "list" else chat()))
except openai.APIStatusError as error:
    print(json.dumps({"error": f"{type(error).__name__} {error.code}"}))
