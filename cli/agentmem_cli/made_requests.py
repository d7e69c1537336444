"""Small chat requests, for the demo and the doctor."""

import json

from agentmem_kv.text import JsonObject

SYSTEM_PROMPT = "Answer the question briefly, using the tool's result."


def tool(name: str, arguments: JsonObject) -> JsonObject:
    kinds = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array"}
    properties = {key: {"type": kinds.get(type(value), "object")} for key, value in arguments.items()}
    return {
        "type": "function",
        "function": {"name": name, "parameters": {"type": "object", "properties": properties}},
    }


def tool_request(
    question: str,
    name: str,
    arguments: JsonObject,
    result: str,
    *,
    system: str = SYSTEM_PROMPT,
    last: bool = False,
) -> JsonObject:
    """A question, the call that it led to, and the call's result. With `last`, the question follows them."""
    call = {
        "id": "call00001",
        "type": "function",
        "function": {"name": name, "arguments": json.dumps(arguments)},
    }
    messages = [
        {"role": "system", "content": system},
        {"role": "user", "content": "Look it up, and then I will ask." if last else question},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
    ]
    if last:
        messages += [{"role": "assistant", "content": "Ready."}, {"role": "user", "content": question}]
    return {"messages": messages, "tools": [tool(name, arguments)]}
