"""Memories as JSON, in the answers of REST and MCP."""

from typing import NotRequired, cast

from typing_extensions import TypedDict

from agentmem_gateway.api.memory_json import Id, Kind, Names, ScopeName, Visibility
from agentmem_kv import memories
from agentmem_kv.text import JsonObject, decode
from agentmem_kv.v1 import memory_pb2 as api


class Memory(TypedDict):
    id: Id
    scope: ScopeName
    text: str
    session: str | None
    time: str
    kind: Kind
    tags: Names
    key: str | None
    owner: str
    visibility: Visibility
    pinned_for: Names
    version: int
    superseded_by: str | None
    source: dict[str, str]
    # These are left out unless they are set.
    form: NotRequired[str]
    subject: NotRequired[str]
    relation: NotRequired[str]
    value: NotRequired[str]
    several: NotRequired[bool]
    confidence: NotRequired[float]
    quote: NotRequired[str]
    derived_from: NotRequired[list[Id]]
    conflicts_with: NotRequired[list[Id]]
    outdated_by: NotRequired[list[Id]]
    valid_from: NotRequired[str]
    valid_to: NotRequired[str]
    trigger: NotRequired[dict[str, str]]
    expires_at: NotRequired[str]
    importance: NotRequired[float]


class MemoryHit(Memory):
    score: float


class MemoryEvent(TypedDict):
    id: str
    action: str
    actor: str
    time: str
    version: int


MODELS: tuple[type, ...] = (Memory, MemoryHit, MemoryEvent)


def write_memory(memory: api.Memory) -> Memory:
    return Memory(
        id=memory.id,
        scope=memory.scope,
        text=decode(memory.text),
        session=memory.session or None,
        time=memories.iso_time(memory.time_ms),
        kind=memory.kind,
        tags=list(memory.tags),
        key=memory.key or None,
        owner=memory.owner,
        visibility=memory.visibility,
        pinned_for=list(memory.pinned_for),
        version=memory.version,
        superseded_by=memory.superseded_by or None,
        source={field.name: value for field, value in memory.source.ListFields()},
    ) | cast(Memory, _optional_fields(memory))


def _optional_fields(memory: api.Memory) -> JsonObject:
    fields: JsonObject = {}
    if memory.subject or memory.derived_from or memory.HasField("valid_to_ms"):
        fields["valid_from"] = memories.iso_time(memory.time_ms)
    for field, value in memory.ListFields():
        if field.name in ("valid_to_ms", "expires_at_ms"):
            fields[field.name.removesuffix("_ms")] = memories.iso_time(value)
        elif field.name == "trigger":
            fields["trigger"] = {part.name: text for part, text in value.ListFields()}
        elif field.name in Memory.__optional_keys__:
            fields[field.name] = list(value) if field.is_repeated else value
    return fields


def write_hit(hit: api.MemoryHit) -> MemoryHit:
    return MemoryHit(**write_memory(hit.memory), score=hit.score)


def write_event(event: api.MemoryEvent) -> MemoryEvent:
    time = memories.iso_time(event.time_ms)
    return MemoryEvent(
        id=event.memory_id, action=event.action, actor=event.actor, time=time, version=event.version
    )
