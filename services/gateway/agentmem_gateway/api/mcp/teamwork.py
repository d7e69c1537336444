"""The MCP tools for teamwork. Each definition costs every prompt, so a client must ask for them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from google.protobuf.descriptor import FieldDescriptor

from agentmem_gateway.api.operations import ROUTES, handler_of, request_type
from agentmem_gateway.api.rest.operations import read_fields, schema_of
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.conversation.own_tools import OwnTool
from agentmem_kv.echoes import MARK
from agentmem_kv.protobuf_json import plain
from agentmem_kv.text import JsonObject


@dataclass(frozen=True)
class _Tool:
    method: str
    # A name that ends in ! is required.
    fields: str
    description: str


_TOOLS = {
    "add_action": _Tool(
        "CreateAction",
        "title! description priority after key",
        "Add work for any agent to claim. `after` lists the ids of actions that must be done first.",
    ),
    "list_actions": _Tool(
        "ListActions",
        "status limit",
        "List the team's actions, the latest first. A status may be ready, claimed, blocked or done.",
    ),
    "claim_action": _Tool(
        "ClaimAction",
        "agent! id ttl_seconds wait",
        "Take the best action that is ready, for ttl_seconds. `agent` is your name. Keep the token.",
    ),
    "renew_action": _Tool(
        "RenewAction", "id! token! ttl_seconds", "Extend your claim on an action before it expires."
    ),
    "release_action": _Tool("ReleaseAction", "id! token!", "Give back an action that you will not finish."),
    "complete_action": _Tool(
        "CompleteAction",
        "id! token! result failed",
        "End an action that you have claimed, and say what came of it.",
    ),
    "run_routine": _Tool("RunRoutine", "name!", "Add the actions of a saved routine."),
    "take_lease": _Tool(
        "TakeLease",
        "name! agent! ttl_seconds",
        "Reserve a name, such as a path, so that no other agent works on it. Call again to keep it.",
    ),
    "release_lease": _Tool("ReleaseLease", "name! token!", "End your lease on a name."),
    "send_signal": _Tool(
        "SendSignal",
        "agent! text! to thread",
        "Message the agent `to`, or all. `agent` is your name. To answer one, give its id as `thread`.",
    ),
    "read_signals": _Tool(
        "ReadSignals", "agent! wait", "Read your new messages, or wait up to `wait` seconds for one."
    ),
    "feed": _Tool("GetFeed", "limit", "See what the team has lately said, done and learned."),
}
_INNER = {route.method: route.inner for route in ROUTES}


def _described(tool: _Tool) -> OwnTool:
    request = request_type(tool.method)()
    fields = getattr(request, _INNER[tool.method], request).DESCRIPTOR.fields_by_name
    names = tool.fields.split()
    properties = {
        name: schema_of(cast(FieldDescriptor, fields[name]), {})
        for name in (*(name.rstrip("!") for name in names), "scope")
    }
    required = [name[:-1] for name in names if name[-1] == "!"]
    return OwnTool(tool.description, properties, required, read_only=tool.method.startswith(("List", "Get")))


TOOLS = {name: _described(tool) for name, tool in _TOOLS.items()}


async def call(handlers: Sequence[object], caller: Caller, name: str, arguments: JsonObject) -> str:
    method = _TOOLS[name].method
    request = request_type(method)()
    read_fields(
        arguments | ({"unread": True} if name == "read_signals" else {}),
        getattr(request, _INNER[method], request),
    )
    answer = _without_blanks(plain(await handler_of(method, handlers)(caller, request)))
    if name == "claim_action" and "action" not in answer:
        return "No action is ready."
    # The feed quotes memories, so it is marked as they are.
    return (
        json.dumps({"from": MARK} | answer if name == "feed" else answer, ensure_ascii=False)
        if answer
        else "Nothing."
    )


def _without_blanks(value: JsonObject) -> JsonObject:
    def brief(item: object) -> object:
        return (
            _without_blanks(item)
            if isinstance(item, dict)
            else [*map(brief, item)]
            if isinstance(item, list)
            else item
        )

    return {name: brief(item) for name, item in value.items() if item and name != "scope"}
