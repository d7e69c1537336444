"""OpenAI's Responses, as vLLM speaks it."""

import zlib
from collections.abc import Callable, Iterable, Iterator

from agentmem_cli.replaying.protocols.chat import call, others, text_of
from agentmem_kv.text import JsonObject, encode

PATH = "/v1/responses"


def request(chat: JsonObject) -> JsonObject:
    body, items = others(chat, "messages", "tools", "max_tokens"), list[JsonObject]()
    for index, message in enumerate(chat["messages"]):
        role, text = message["role"], text_of(message.get("content"))
        if role == "system" and not index:
            body["instructions"] = text
        elif role == "tool":
            items.append({"type": "function_call_output", "call_id": message["tool_call_id"], "output": text})
        else:
            items += _items(message) if role == "assistant" else [{"role": role, "content": text}]
    tools = [{"type": "function"} | tool["function"] for tool in chat.get("tools") or ()]
    return body | {"input": items} | ({"tools": tools} if tools else {})


def as_chat(body: JsonObject) -> JsonObject:
    listed: list[JsonObject] = (
        [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    )
    for item in (
        [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    ):
        if item.get("type") == "function_call":
            if not listed or listed[-1]["role"] != "assistant":
                listed.append({"role": "assistant", "content": ""})
            listed[-1].setdefault("tool_calls", []).append(
                call(item["call_id"], item["name"], item["arguments"])
            )
        elif "output" in item:
            listed.append(
                {"role": "tool", "tool_call_id": item["call_id"], "content": text_of(item["output"])}
            )
        elif "role" in item:
            listed.append({"role": item["role"], "content": text_of(item["content"])})
    tools = [{"type": "function", "function": others(tool, "type")} for tool in body.get("tools") or ()]
    return (
        others(body, "instructions", "input", "tools")
        | {"messages": listed}
        | ({"tools": tools} if tools else {})
    )


def reply(completion: JsonObject, asked: JsonObject) -> JsonObject:
    choice, usage = completion["choices"][0], completion["usage"]
    return {
        "id": completion["id"],
        "object": "response",
        "created_at": 1,
        "model": asked.get("model"),
        "status": "incomplete" if choice["finish_reason"] == "length" else "completed",
        "output": _items(choice["message"]),
        "instructions": asked.get("instructions"),
        "tools": asked.get("tools", []),
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "usage": {
            "input_tokens": usage["prompt_tokens"],
            "output_tokens": usage["completion_tokens"],
            "total_tokens": usage["total_tokens"],
        }
        | ({"input_tokens_details": details} if (details := usage.get("prompt_tokens_details")) else {}),
    }


def events(whole: JsonObject, split: Callable[[str], Iterable[str]]) -> Iterator[JsonObject]:
    opening: JsonObject = whole | {"status": "in_progress", "output": [], "usage": None}
    listed: list[JsonObject] = [
        *({"type": f"response.{kind}", "response": opening} for kind in ("created", "in_progress")),
        *(
            event | {"output_index": index}
            for index, item in enumerate(whole["output"])
            for event in _item_events(item, split)
        ),
        {"type": "response.completed", "response": whole},
    ]
    return (event | {"sequence_number": number} for number, event in enumerate(listed))


def _item_events(item: JsonObject, split: Callable[[str], Iterable[str]]) -> Iterator[JsonObject]:
    about: JsonObject = {"item_id": item["id"]}
    if item["type"] == "function_call":
        yield {"type": "response.output_item.added", "item": item | {"arguments": ""}}
        for piece in split(item["arguments"]):
            yield {"type": "response.function_call_arguments.delta", **about, "delta": piece}
    else:
        (part,), about = item["content"], about | {"content_index": 0}
        yield {"type": "response.output_item.added", "item": item | {"content": []}}
        yield {"type": "response.content_part.added", **about, "part": part | {"text": ""}}
        for piece in split(part["text"]):
            yield {"type": f"response.{part['type']}.delta", **about, "delta": piece, "logprobs": []}
        yield {"type": f"response.{part['type']}.done", **about, "text": part["text"], "logprobs": []}
        yield {"type": "response.content_part.done", **about, "part": part}
    yield {"type": "response.output_item.done", "item": item}


def _items(message: JsonObject) -> list[JsonObject]:
    items: list[JsonObject] = []
    if thought := message.get("reasoning"):
        content = [{"type": "reasoning_text", "text": thought}]
        items.append({"type": "reasoning", "id": _id("rs", thought), "summary": [], "content": content})
    if text := text_of(message.get("content")):
        content = [{"type": "output_text", "text": text, "annotations": []}]
        items.append(
            {
                "type": "message",
                "id": _id("msg", text),
                "role": "assistant",
                "status": "completed",
                "content": content,
            }
        )
    for made in message.get("tool_calls") or ():
        items.append(
            {"type": "function_call", "id": f"fc_{made['id']}", "call_id": made["id"], **made["function"]}
        )
    return items


def _id(kind: str, text: str) -> str:
    return f"{kind}_{zlib.crc32(encode(text)):08x}"
