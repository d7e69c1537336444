"""The MCP tools: what each does."""

import json
from collections.abc import Awaitable, Callable

from agentmem_gateway import recall_tool
from agentmem_gateway.caller import Caller
from agentmem_gateway.gateway import Gateway
from agentmem_gateway.memory import json_form, rules
from agentmem_gateway.memory.mcp_listing import TOOLS
from agentmem_gateway.messages import Call
from agentmem_kv import memories
from agentmem_kv.text import JsonObject, decode, shorten
from agentmem_kv.v1.memory_pb2 import ListMemoriesRequest, Memory

DEFAULT_SCOPE = "default"
_LISTED_CHARS = 500
_TIMELINE = 20


def _scoped(caller: Caller, arguments: JsonObject) -> JsonObject:
    return arguments | {"scope": arguments.get("scope") or caller.scope.name or DEFAULT_SCOPE}


def _brief(memory: Memory) -> JsonObject:
    full = json_form.memory_json(memory)
    names = ["id", "time", "kind", "key", "owner", "session", "tags", "superseded_by"]
    names += ["visibility"] * (memory.visibility == memories.PRIVATE)
    brief = {name: full[name] for name in names if full[name]}
    return brief | {"text": shorten(full["text"], _LISTED_CHARS)}


async def _save(gateway: Gateway, caller: Caller, arguments: JsonObject) -> str:
    defaults = {
        "kind": "fact",
        "session": caller.scope.session,
        "visibility": memories.PRIVATE * caller.scope.private,
    }
    given = {name: value for name, value in _scoped(caller, arguments).items() if value is not None}
    memory = await gateway.memories.create(caller, json_form.new_memory(defaults | given))
    return json.dumps({"from": memories.MARK, "saved": _brief(memory)}, ensure_ascii=False)


async def _search(gateway: Gateway, caller: Caller, arguments: JsonObject) -> str:
    return (
        await gateway.quote_memories(caller, json_form.search(_scoped(caller, arguments)))
        or "No memory matches."
    )


async def _timeline(gateway: Gateway, caller: Caller, arguments: JsonObject) -> str:
    query: ListMemoriesRequest = json_form.listing(_scoped(caller, arguments))
    query.limit = query.limit or _TIMELINE
    page = await gateway.memories.page(caller, query)
    return json.dumps(
        {
            "from": memories.MARK,
            "memories": [_brief(each) for each in page.memories],
            "next": page.next or None,
        },
        ensure_ascii=False,
    )


async def _forget(gateway: Gateway, caller: Caller, arguments: JsonObject) -> str:
    await gateway.memories.delete(caller, json_form.name("id", arguments["id"]))
    return "Forgotten."


async def _offload(gateway: Gateway, caller: Caller, arguments: JsonObject) -> str:
    content, question = (
        decode(json_form.text(each, arguments.get(each) or "")) for each in ("content", "question")
    )
    if not content:
        rules.refuse("content", "is required")
    return await gateway.shelf.offload(caller, content, question)


async def _recall(gateway: Gateway, caller: Caller, arguments: JsonObject) -> str:
    return await gateway.shelf.recall(caller, recall_tool.read_arguments(Call("", "", json.dumps(arguments))))


_HANDLERS: dict[str, Callable[[Gateway, Caller, JsonObject], Awaitable[str]]] = {
    "save": _save,
    "search": _search,
    "timeline": _timeline,
    "forget": _forget,
    "offload": _offload,
    "recall": _recall,
}


async def call(gateway: Gateway, caller: Caller, name: str, arguments: JsonObject) -> str:
    if name not in TOOLS:
        rules.refuse("name", f"must be one of: {', '.join(TOOLS)}")
    json_form.read(arguments, dict.fromkeys(TOOLS[name].properties, lambda _, value: value))
    for field in TOOLS[name].required:
        if arguments.get(field) is None:
            rules.refuse(field, "is required")
    return await _HANDLERS[name](gateway, caller, arguments)
