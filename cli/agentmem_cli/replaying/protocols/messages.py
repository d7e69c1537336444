"""Anthropic's Messages, as vLLM speaks it."""

import json
import uuid
from collections.abc import Callable, Iterable, Iterator

from agentmem_cli.replaying.protocols.chat import call, others, text_of
from agentmem_kv.text import JsonObject

PATH = "/v1/messages"
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}


def request(chat: JsonObject) -> JsonObject:
    body, listed = {"max_tokens": 4096} | others(chat, "messages", "tools", "user"), list[JsonObject]()
    for index, message in enumerate(chat["messages"]):
        role, text = message["role"], text_of(message.get("content"))
        if role == "system" and not index:
            body["system"] = text
        elif role == "tool":
            if chat["messages"][index - 1]["role"] != "tool":
                listed.append({"role": "user", "content": []})
            listed[-1]["content"].append(
                {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": text}
            )
        else:
            listed.append({"role": role, "content": _blocks(message) if role == "assistant" else text})
    tools = [
        others(tool["function"], "parameters") | {"input_schema": tool["function"].get("parameters", {})}
        for tool in chat.get("tools") or ()
    ]
    return body | {"messages": listed} | ({"tools": tools} if tools else {})


def as_chat(body: JsonObject) -> JsonObject:
    listed: list[JsonObject] = (
        [{"role": "system", "content": text_of(body["system"])}] if body.get("system") else []
    )
    for message in body["messages"]:
        content = message["content"]
        blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
        listed += [
            {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text_of(block.get("content"))}
            for block in blocks
            if block["type"] == "tool_result"
        ]
        texts = [block for block in blocks if block["type"] == "text"]
        calls = [
            call(block["id"], block["name"], json.dumps(block["input"], ensure_ascii=False))
            for block in blocks
            if block["type"] == "tool_use"
        ]
        if texts or calls:
            listed.append(
                {"role": message["role"], "content": text_of(texts)}
                | ({"tool_calls": calls} if calls else {})
            )
    tools = [
        {
            "type": "function",
            "function": {
                "parameters" if key == "input_schema" else key: value for key, value in tool.items()
            },
        }
        for tool in body.get("tools") or ()
    ]
    return others(body, "system", "tools") | {"messages": listed} | ({"tools": tools} if tools else {})


def reply(completion: JsonObject, asked: JsonObject) -> JsonObject:
    choice, usage = completion["choices"][0], completion["usage"]
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    return {
        "id": f"msg_{uuid.uuid4().hex}",  # Claude Code joins replies that have the same id.
        "type": "message",
        "role": "assistant",
        "model": asked.get("model"),
        "content": _blocks(choice["message"]),
        "stop_reason": _STOP_REASONS[choice["finish_reason"]],
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage["prompt_tokens"] - (cached or 0),
            "output_tokens": usage["completion_tokens"],
        }
        | ({} if cached is None else {"cache_read_input_tokens": cached}),
    }


def events(whole: JsonObject, split: Callable[[str], Iterable[str]]) -> Iterator[JsonObject]:
    opening = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 0}}
    yield {"type": "message_start", "message": whole | opening}
    for index, block in enumerate(whole["content"]):
        kind = block["type"]
        if kind == "tool_use":
            empty = block | {"input": {}}
            deltas = [
                {"type": "input_json_delta", "partial_json": piece}
                for piece in split(json.dumps(block["input"]))
            ]
        else:
            empty = {"type": kind, kind: ""}
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in split(block[kind])]
            deltas += (
                [{"type": "signature_delta", "signature": block["signature"]}] if "signature" in block else []
            )
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": whole["usage"]}
    yield {"type": "message_stop"}


def _blocks(message: JsonObject) -> list[JsonObject]:
    blocks: list[JsonObject] = []
    if thought := message.get("reasoning"):
        blocks.append({"type": "thinking", "thinking": thought, "signature": f"signed-{len(thought)}"})
    if text := text_of(message.get("content")):
        blocks.append({"type": "text", "text": text})
    for made in message.get("tool_calls") or ():
        function = made["function"]
        blocks.append(
            {
                "type": "tool_use",
                "id": made["id"],
                "name": function["name"],
                "input": json.loads(function["arguments"]),
            }
        )
    return blocks
