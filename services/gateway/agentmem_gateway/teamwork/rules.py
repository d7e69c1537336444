"""What a request about teamwork may hold."""

from typing import Any

from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.conversation.checks import check_choice, check_limit, check_name, check_range, refuse
from agentmem_kv import teamwork, times
from agentmem_kv.memories import ID, NAME_CHARS
from agentmem_kv.v1.teamwork_pb2 import Action, Routine

MAX_WAIT_S = 60
_TTL_S, _WEEK_S, _YEAR_S = 300, 7 * 86_400, 366 * 86_400
_TEXT_CHARS = 20_000
_TEXTS = ("text", "description", "result")
_ITEMS = 1000
_SET_BY_GATEWAY = (
    *("id", "status", "owner", "holder", "holder_owner", "token", "expires_ms"),
    *("claims", "result", "created_ms", "ended_ms", "webhook"),
)


def check(caller: Caller, request: Any, *required: str) -> None:
    """A field has the same rule and default in every request. The scope's is the caller's own."""
    fields = request.DESCRIPTOR.fields_by_name
    if "scope" in required or ("id" in required and not ID.fullmatch(request.id)):
        request.scope = request.scope or caller.scope.name
    for name in required:
        if not (value := getattr(request, name)) or (isinstance(value, str) and value.isspace()):
            refuse(name, "is required")
    for field, value in request.ListFields():
        if field.is_repeated and len(value) > _ITEMS:
            refuse(field.name, f"has {len(value):,} items, more than the limit of {_ITEMS:,}")
        for text in (value if field.is_repeated else [value]) if field.type == field.TYPE_STRING else ():
            check_name(field.name, text, max_chars=_TEXT_CHARS if field.name in _TEXTS else NAME_CHARS)
    if "ttl_seconds" in fields:
        request.ttl_seconds = request.ttl_seconds or _TTL_S
        check_range("ttl_seconds", request.ttl_seconds, 0.01, _WEEK_S)
    if "wait" in fields:
        check_range("wait", request.wait, 0, MAX_WAIT_S)
    if "limit" in fields:
        request.limit = check_limit(request.limit, 100, _ITEMS)


def check_action(caller: Caller, action: Action, *required: str) -> None:
    for field, _ in action.ListFields():
        if field.name in _SET_BY_GATEWAY:
            refuse(field.name, "is set by the gateway")
    check(caller, action, "title", *required)
    if action.checkpoint:
        check_choice("checkpoint", action.checkpoint, teamwork.CHECKPOINTS)
    check_range("delay_seconds", action.delay_seconds, 0, _YEAR_S)
    if (action.checkpoint == teamwork.TIME) != bool(action.at or action.delay_seconds):
        refuse("checkpoint", "of 'time' goes with 'at' or 'delay_seconds', and those go with nothing else")
    try:
        times.time_ms(action.at or "2000-01-01")
    except (ValueError, OverflowError):
        refuse("at", f"must be ISO 8601, such as 2026-03-01T09:30:00Z, not {action.at!r}")


def check_routine(caller: Caller, routine: Routine) -> None:
    """It also puts the actions in order. An action without a key goes by its title."""
    check(caller, routine, "scope", "name", "actions")
    by_key: dict[str, Action] = {}
    for action in routine.actions:
        check_action(caller, action)
        action.key = action.key or action.title
        if by_key.setdefault(action.key, action) is not action:
            refuse("actions", f"has the key {action.key!r} twice")
    for missing in {key for action in routine.actions for key in action.after} - by_key.keys():
        refuse("after", f"names {missing!r}, which is no key in this routine")
    order = teamwork.in_order(
        {key: action.after for key, action in by_key.items()}, lambda key: by_key[key].title
    )
    routine.CopyFrom(Routine(scope=routine.scope, name=routine.name, actions=[by_key[key] for key in order]))
