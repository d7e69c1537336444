"""What each MCP tool does. `conversation/own_tools.py` has their descriptions."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace

from agentmem_gateway.api import memory_json
from agentmem_gateway.api.json_model import JsonModel, Label, Text
from agentmem_gateway.api.mcp import teamwork
from agentmem_gateway.api.memory_output import write_memory
from agentmem_gateway.assets.reading import Reader
from agentmem_gateway.conversation import own_tools, recall_tool
from agentmem_gateway.conversation.caller import Caller, Degraded
from agentmem_gateway.conversation.checks import refuse
from agentmem_gateway.memory.operations import Memories
from agentmem_gateway.originals.access import Originals
from agentmem_gateway.wire.message import Call
from agentmem_kv.echoes import MARK
from agentmem_kv.memories import PRIVATE, SHARED
from agentmem_kv.text import JsonObject, decode, shorten, valid
from agentmem_kv.v1.memory_pb2 import Memory

TOOLS = own_tools.TOOLS | teamwork.TOOLS
DEFAULT_SCOPE = "default"
_LISTED_CHARS = 500
_TIMELINE_MEMORIES = 20


class _Forget(JsonModel):
    id: Label


class _InScope(JsonModel):
    scope: Label


class _Offload(JsonModel):
    content: Text
    question: Text = b""


class Tools:
    def __init__(
        self,
        memories: Memories,
        originals: Originals,
        assets: Reader,
        handlers: Sequence[object],
        memory_budget: int,
    ) -> None:
        self._assets, self._operations = assets, handlers
        self._memories, self._originals, self._memory_budget = memories, originals, memory_budget
        self._handlers: dict[str, Callable[[Caller, JsonObject, Degraded], Awaitable[str]]] = {
            "save": self._save,
            "search": self._search,
            "timeline": self._timeline,
            "forget": self._forget,
            "offload": self._offload,
            "recall": self._recall,
        }

    async def call(self, caller: Caller, name: str, arguments: JsonObject, degraded: Degraded) -> str:
        for field in arguments.keys() - TOOLS[name].properties:
            refuse(
                valid(shorten(field, 60)), f"is no field here. There are: {', '.join(TOOLS[name].properties)}"
            )
        given = {field: value for field, value in arguments.items() if value is not None}
        for field in TOOLS[name].required:
            if field not in given:
                refuse(field, "is required")
        if "scope" in TOOLS[name].properties:
            given["scope"] = given.get("scope") or caller.scope.name or DEFAULT_SCOPE
        if name in teamwork.TOOLS:
            return await teamwork.call(self._operations, caller, name, given)
        return await self._handlers[name](caller, given, degraded)

    def instructions(self, caller: Caller) -> str:
        """What a client is told when it connects."""
        scope = replace(caller.scope, name=caller.scope.name or DEFAULT_SCOPE)
        return self._assets.listing(replace(caller, scope=scope)).text.replace(recall_tool.NAME, "recall", 1)

    async def _save(self, caller: Caller, arguments: JsonObject, degraded: Degraded) -> str:
        visibility = PRIVATE if caller.scope.visibility == PRIVATE else SHARED
        defaults = {"kind": "fact", "session": caller.scope.session, "visibility": visibility}
        memory = await self._memories.create(
            caller, memory_json.NewMemory.read(defaults | arguments).to_proto()
        )
        return json.dumps({"from": MARK, "saved": _brief(memory)}, ensure_ascii=False)

    async def _search(self, caller: Caller, arguments: JsonObject, degraded: Degraded) -> str:
        search = memory_json.MemorySearch.read(arguments).to_proto()
        style = await self._originals.style(self._memory_budget)
        return await self._memories.quote(caller, search, style, degraded) or "No memory matches."

    async def _timeline(self, caller: Caller, arguments: JsonObject, degraded: Degraded) -> str:
        listing = memory_json.MemoryListing.read({"limit": _TIMELINE_MEMORIES} | arguments)
        page = await self._memories.page(caller, listing.to_proto())
        answer = {"from": MARK, "memories": [*map(_brief, page.memories)], "next": page.next or None}
        return json.dumps(answer, ensure_ascii=False)

    async def _forget(self, caller: Caller, arguments: JsonObject, degraded: Degraded) -> str:
        await self._memories.delete(caller, _Forget.read(arguments).id)
        return "Forgotten."

    async def _offload(self, caller: Caller, arguments: JsonObject, degraded: Degraded) -> str:
        given = _Offload.read(arguments)
        if not given.content:
            refuse("content", "is required")
        return await self._originals.offload(caller, decode(given.content), decode(given.question), degraded)

    async def _recall(self, caller: Caller, arguments: JsonObject, degraded: Degraded) -> str:
        read = recall_tool.read_arguments(Call("", "", json.dumps(arguments)))
        caller = replace(
            caller, scope=replace(caller.scope, name=_InScope.read({"scope": arguments["scope"]}).scope)
        )
        if answer := await self._assets.answer_client(caller, read):
            return answer
        return await self._originals.recall(caller, read, degraded)


def _brief(memory: Memory) -> JsonObject:
    full: Mapping[str, object] = write_memory(memory)
    names = ["id", "time", "kind", "key", "owner", "session", "tags", "superseded_by"]
    names += ["form", "valid_to", "conflicts_with", "outdated_by"]
    if memory.visibility == PRIVATE:
        names.append("visibility")
    return {name: full[name] for name in names if full.get(name)} | {
        "text": shorten(decode(memory.text), _LISTED_CHARS)
    }
