"""The MCP tools: what each tells a model, and what it does."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from agentmem_gateway import recall_tool
from agentmem_gateway.caller import Caller
from agentmem_gateway.gateway import Gateway
from agentmem_gateway.memory import json_form, rules
from agentmem_gateway.messages import Call
from agentmem_kv import memories
from agentmem_kv.text import JsonObject, decode, shorten
from agentmem_kv.v1.memory_pb2 import ListMemoriesRequest, Memory

DEFAULT_SCOPE = "default"
_LISTED_CHARS = 500
_TIMELINE = 20


@dataclass(frozen=True)
class Tool:
    description: str
    properties: JsonObject
    required: list[str]
    run: Callable[[Gateway, Caller, JsonObject], Awaitable[str]]
    read_only: bool = False
    destructive: bool = False


def _string(description: str, **more: object) -> JsonObject:
    return {"type": "string", "description": description, **more}


def _scoped(caller: Caller, arguments: JsonObject) -> JsonObject:
    return arguments | {"scope": arguments.get("scope") or caller.scope.name or DEFAULT_SCOPE}


def _brief(memory: Memory) -> JsonObject:
    full = json_form.memory_json(memory)
    brief = {
        name: full[name] for name in ("id", "time", "kind", "key", "owner", "session", "tags") if full[name]
    }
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


_SCOPE = {
    "scope": _string("Whose memories: a user, project or team. Leave it out for this connection's own.")
}
_KIND = _string(
    "fact: something true. procedure: how to do something. episode: what happened.", enum=memories.KINDS
)
_TAGS = {"type": "array", "items": {"type": "string"}}
_FILTER = {
    "since": _string("Only from this ISO 8601 date or time on."),
    "until": _string("Only up to this ISO 8601 date or time."),
    "kind": _KIND,
    "tags": _TAGS | {"description": "Only memories with all of these tags."},
    "limit": {"type": "integer", "minimum": 1, "maximum": 100},
    **_SCOPE,
}
TOOLS = {
    "save": Tool(
        "Remember something for later conversations and other agents: a decision, a preference, a fact or a"
        " procedure. Write it so that it makes sense on its own. Credentials are removed.",
        {
            "text": _string("What to remember."),
            "kind": _KIND,
            "key": _string(
                "What the fact is about, such as deploy-region. A later fact with this key replaces it."
            ),
            "tags": _TAGS,
            "visibility": _string(
                "private hides it from other agents.", enum=[memories.SHARED, memories.PRIVATE]
            ),
            **_SCOPE,
        },
        ["text"],
        _save,
    ),
    "search": Tool(
        "Search the memories of earlier conversations and of other agents. Use it before asking the user for"
        " something that they may have said already. Gives the best matches, each with its date and id.",
        {"query": _string("A question, or the words and names to look for."), **_FILTER},
        ["query"],
        _search,
        read_only=True,
    ),
    "timeline": Tool(
        "List memories by time, the latest first. Use it to see what happened lately, on a given day, or in"
        " the session of a memory that search found.",
        {
            "session": _string("Only this session's."),
            "after": _string("The `next` of the page before."),
            **_FILTER,
        },
        [],
        _timeline,
        read_only=True,
    ),
    "forget": Tool(
        "Delete one memory for good, because it is wrong or the user asks for that.",
        {"id": _string("The id that save, search or timeline gave.")},
        ["id"],
        _forget,
        destructive=True,
    ),
    "offload": Tool(
        "Store long content whole, such as a log, a table or a document. Gives a short excerpt and a mem://"
        " reference, with which recall reads any part, also in another conversation or agent.",
        {"content": _string("The text to store."), "question": _string("What the excerpt should answer.")},
        ["content"],
        _offload,
    ),
    "recall": Tool(
        "Read from content that was stored under a mem:// reference. Give ref and one other argument.",
        {
            "ref": _string("The mem:// reference."),
            "query": _string("What to find, in words."),
            "grep": _string("A regular expression. Gives the matching lines and their count."),
            "lines": _string("A range such as 120-180, or all."),
            "path": _string("A JSON Pointer, such as /rows/3/id."),
            "sql": _string("A SELECT over the content's records, as the table `data`. For counts and sums."),
            "offset": {"type": "integer", "description": "Go on from this character of the same answer."},
        },
        ["ref"],
        _recall,
        read_only=True,
    ),
}


async def call(gateway: Gateway, caller: Caller, name: str, arguments: JsonObject) -> str:
    if name not in TOOLS:
        rules.refuse("name", f"must be one of: {', '.join(TOOLS)}")
    json_form.read(arguments, dict.fromkeys(TOOLS[name].properties, lambda _, value: value))
    for field in TOOLS[name].required:
        if arguments.get(field) is None:
            rules.refuse(field, "is required")
    return await TOOLS[name].run(gateway, caller, arguments)
