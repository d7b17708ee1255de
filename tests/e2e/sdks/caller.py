"""The Python SDKs as an agent would use them, changed only in their base URL.

Usage: caller.py SDK URL. Reads one request a line, as in callers.mjs, and prints one answer a line.
"""

import json
import sys
from typing import Literal

from pydantic import BaseModel

SYSTEM = "Be brief."
QUESTION = "What is in stock?"
KEY = "caller-key"
STOCK = {"name": "stock", "description": "Looks up a product."}
PARAMETERS = {"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]}


class Ticket(BaseModel):
    category: Literal["billing", "bug"]
    summary: str
    tags: list[str]


def use_tool(args):
    return f"7 of {args['sku']}"


def openai_chat(url, model, stream, structured, tools):
    from openai import OpenAI

    completions = OpenAI(base_url=f"{url}/v1", api_key=KEY).chat.completions
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
    request = {"model": model, "messages": messages}
    if structured:
        request["response_format"] = Ticket
    if tools:
        request["tools"] = [{"type": "function", "function": {**STOCK, "parameters": PARAMETERS}}]
    while True:
        if stream:
            with completions.stream(**request, stream_options={"include_usage": True}) as events:
                reply = events.get_final_completion()
        else:
            reply = (completions.parse if structured else completions.create)(**request)
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content, [reply.usage.prompt_tokens, reply.usage.completion_tokens]
        # The stream helper adds fields of its own, which OpenAI ignores and the mock does not.
        messages.append(message.model_dump(exclude_none=True, exclude={"tool_calls": {"__all__": {"index"}}}))
        for call in message.tool_calls:
            result = use_tool(json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def openai_responses(url, model, stream, structured, tools):
    from openai import OpenAI

    responses = OpenAI(base_url=f"{url}/v1", api_key=KEY).responses
    items = [{"role": "user", "content": QUESTION}]
    request = {"model": model, "input": items, "instructions": SYSTEM}
    if structured:
        request["text_format"] = Ticket
    if tools:
        request["tools"] = [{"type": "function", **STOCK, "parameters": PARAMETERS}]
    while True:
        if stream:
            with responses.stream(**request) as events:
                reply = events.get_final_response()
        else:
            reply = (responses.parse if structured else responses.create)(**request)
        calls = [item for item in reply.output if item.type == "function_call"]
        if not calls:
            return reply.output_text, [reply.usage.input_tokens, reply.usage.output_tokens]
        items += [item.model_dump(exclude_none=True, warnings=False) for item in reply.output]
        for call in calls:
            result = use_tool(json.loads(call.arguments))
            items.append({"type": "function_call_output", "call_id": call.call_id, "output": result})


def anthropic(url, model, stream, structured, tools):
    from anthropic import Anthropic

    client = Anthropic(base_url=url, api_key=KEY)
    messages = [{"role": "user", "content": QUESTION}]
    request = {"model": model, "messages": messages, "system": SYSTEM, "max_tokens": 1000}
    if structured:
        request["output_format"] = Ticket
    if tools:
        request["tools"] = [{**STOCK, "input_schema": PARAMETERS}]
    while True:
        if stream:
            with client.messages.stream(**request) as events:
                reply = events.get_final_message()
        else:
            reply = (client.messages.parse if structured else client.messages.create)(**request)
        calls = [block for block in reply.content if block.type == "tool_use"]
        if not calls:
            text = "".join(block.text for block in reply.content if block.type == "text")
            return text, [reply.usage.input_tokens, reply.usage.output_tokens]
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": use_tool(call.input)} for call in calls]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


def google(url, model, stream, structured, tools):
    from google import genai

    client = genai.Client(api_key=KEY, http_options={"base_url": url})
    config = {"system_instruction": SYSTEM}
    if structured:
        config |= {"response_mime_type": "application/json", "response_schema": Ticket}
    if tools:
        config["tools"] = [{"function_declarations": [{**STOCK, "parameters": PARAMETERS}]}]
    chat = client.chats.create(model=model, config=config)
    message = QUESTION
    while True:
        chunks = list(chat.send_message_stream(message)) if stream else [chat.send_message(message)]
        parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
        calls = [part.function_call for part in parts if part.function_call]
        if not calls:
            usage = chunks[-1].usage_metadata
            text = "".join(part.text for part in parts if not part.thought)
            return text, [usage.prompt_token_count, usage.candidates_token_count]
        results = [{"id": call.id, "name": call.name, "response": {"output": use_tool(call.args)}} for call in calls]
        message = [genai.types.Part(function_response=result) for result in results]


def main():
    ask = {"chat": openai_chat, "responses": openai_responses, "anthropic": anthropic, "google": google}[sys.argv[1]]
    for line in sys.stdin:
        request = json.loads(line)
        try:
            text, usage = ask(sys.argv[2], **request)
            ticket = Ticket.model_validate_json(text).model_dump() if request["structured"] else None
            answer = {"text": text, "object": ticket, "usage": usage}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), flush=True)


main()
