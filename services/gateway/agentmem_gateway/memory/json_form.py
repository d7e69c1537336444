"""Memories as JSON, for REST and MCP. Types are checked here, and values in `rules`."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from agentmem_gateway.memory.rules import refuse
from agentmem_kv import memories
from agentmem_kv.errors import InvalidRequest
from agentmem_kv.text import JsonObject, decode, encode, shorten, valid
from agentmem_kv.v1 import memory_pb2 as api

# From a field's name and its JSON value, to the value in protobuf.
Reader = Callable[[str, Any], Any]
_RENAMED = {"time": "time_ms", "since": "since_ms", "until": "until_ms"}
_DAY_MS = 86_400_000


def text(field: str, value: Any) -> bytes:
    return encode(value) if isinstance(value, str) else refuse(field, "must be a string")


def name(field: str, value: Any) -> str:
    if not isinstance(value, str):
        refuse(field, "must be a string")
    return value if valid(value) == value else refuse(field, "must not hold a lone surrogate")


def _names(field: str, value: Any) -> list[str]:
    if not isinstance(value, str | list):
        refuse(field, "must be an array of strings")
    return [name(field, each) for each in ([value] if isinstance(value, str) else value)]


def _flag(field: str, value: Any) -> bool:
    return value if isinstance(value, bool) else refuse(field, "must be true or false")


def _count(field: str, value: Any) -> int:
    return (
        value
        if type(value) is int and 0 < value < 1 << 31
        else refuse(field, "must be a whole number from 1")
    )


def _time(field: str, value: Any) -> int:
    """A time without a zone is in UTC. As the end of a range, a date includes its whole day."""
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(value, str):
            moment = datetime.fromisoformat(value)
            since = moment.replace(tzinfo=moment.tzinfo or UTC) - memories.EPOCH
            whole_day = field == "until" and re.fullmatch(r"\d{4}-\d\d-\d\d", value)
            return since // timedelta(milliseconds=1) + (_DAY_MS - 1 if whole_day else 0)
        if type(value) in (int, float):
            return round(1000 * datetime.fromtimestamp(value, UTC).timestamp())
    return refuse(
        field,
        f"must be ISO 8601, such as 2026-03-01T09:30:00Z, or Unix seconds, not {shorten(repr(value), 40)}",
    )


def _source(field: str, value: Any) -> api.MemorySource:
    return api.MemorySource(
        **read(value, dict.fromkeys(api.MemorySource.DESCRIPTOR.fields_by_name, name), f"{field}.")
    )


_CHANGEABLE: dict[str, Reader] = {
    **dict.fromkeys(("session", "kind", "visibility"), name),
    "text": text,
    "time": _time,
    "tags": _names,
    "pinned_for": _names,
}
_NEW = _CHANGEABLE | {"scope": name, "key": name, "owner": name}
_STORED = _NEW | {"id": name, "version": _count, "source": _source, "superseded_by": name}
_FILTER: dict[str, Reader] = {
    "since": _time,
    "until": _time,
    "kind": _names,
    "tags": _names,
    "session": name,
    "all_owners": _flag,
}
_PAGING: dict[str, Reader] = {"scope": name, "limit": _count, "after": name}


def read(body: Any, readers: Mapping[str, Reader], at: str = "") -> JsonObject:
    """A null counts as left out."""
    if not isinstance(body, dict):
        raise InvalidRequest(
            f"{repr(at[:-1]) if at else 'The request body'} must be a JSON object", param=at[:-1] or None
        )
    for field in body.keys() - readers.keys():
        refuse(at + valid(shorten(field, 60)), f"is no field here. There are: {', '.join(readers)}")
    return {
        _RENAMED.get(field) or str(field): readers[field](at + field, value)
        for field, value in body.items()
        if value is not None
    }


def new_memory(body: Any) -> api.Memory:
    return api.Memory(**read(body, _NEW))


def change(memory_id: str, body: Any) -> tuple[api.Memory, list[str]]:
    fields = read(body, _CHANGEABLE | {"version": _count})
    if not (changed := [each for each in fields if each != "version"]):
        raise InvalidRequest(f"The request must change one of: {', '.join(_CHANGEABLE)}")
    return api.Memory(id=valid(memory_id), **fields), changed


def imported(body: Any) -> list[api.Memory]:
    listed = read(body, {"memories": lambda _, value: value}).get("memories")
    if not isinstance(listed, list):
        refuse("memories", "must be an array")
    return [api.Memory(**read(each, _STORED, f"memories[{at}].")) for at, each in enumerate(listed)]


def search(body: Any) -> api.SearchMemoriesRequest:
    own: dict[str, Reader] = {
        "scope": name,
        "query": text,
        "limit": _count,
        "recency": _flag,
        "streams": _names,
    }
    return api.SearchMemoriesRequest(**_with_filter(read(body, own | _FILTER)))


def listing(body: Any) -> api.ListMemoriesRequest:
    return api.ListMemoriesRequest(**_with_filter(read(body, _PAGING | {"history": _flag} | _FILTER)))


def trail(body: Any) -> api.ListMemoryEventsRequest:
    return api.ListMemoryEventsRequest(**read(body, _PAGING | {"id": name}))


def _with_filter(fields: JsonObject) -> JsonObject:
    kinds = fields.pop("kind", ())
    own = {
        field: fields.pop(field) for field in api.MemoryFilter.DESCRIPTOR.fields_by_name if field in fields
    }
    return fields | {"filter": api.MemoryFilter(kinds=kinds, **own)}


def memory_json(memory: api.Memory) -> JsonObject:
    return {
        "id": memory.id,
        "scope": memory.scope,
        "text": decode(memory.text),
        "session": memory.session or None,
        "time": memories.iso_time(memory.time_ms),
        "kind": memory.kind,
        "tags": list(memory.tags),
        "key": memory.key or None,
        "owner": memory.owner,
        "visibility": memory.visibility,
        "pinned_for": list(memory.pinned_for),
        "version": memory.version,
        "superseded_by": memory.superseded_by or None,
        "source": {field.name: value for field, value in memory.source.ListFields()},
    }


def hits_json(found: api.SearchMemoriesResponse) -> JsonObject:
    return {"results": [memory_json(each.memory) | {"score": each.score} for each in found.results]}


def page_json(page: api.ListMemoriesResponse) -> JsonObject:
    return {"memories": [memory_json(each) for each in page.memories], "next": page.next or None}


def events_json(page: api.ListMemoryEventsResponse) -> JsonObject:
    events = [
        {
            "id": each.memory_id,
            "action": each.action,
            "actor": each.actor,
            "time": memories.iso_time(each.time_ms),
            "version": each.version,
        }
        for each in page.events
    ]
    return {"events": events, "next": page.next or None}
