"""Reading requests about memories, for REST and MCP. The API's description comes from these models.

The models check types. `memory/rules.py` checks values, because those rules hold for gRPC too.
"""

from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, Field, PlainValidator, ValidationInfo, WithJsonSchema

from agentmem_gateway.api.json_model import JsonModel, Label, Text
from agentmem_gateway.memory import rules
from agentmem_kv import memories, times
from agentmem_kv.errors import InvalidRequest
from agentmem_kv.settings import Stream
from agentmem_kv.text import JsonObject, valid
from agentmem_kv.v1 import memory_pb2 as api

_REMOVABLE = {"trigger": "trigger", "expires_at": "expires_at_ms", "importance": "importance"}


def _time_ms(value: Any, info: ValidationInfo) -> int:
    return times.time_ms(value, is_end=info.field_name in ("until_ms", "as_of_ms"))


def _described(**keywords: Any) -> Any:
    """Puts a rule of `memory/rules.py` into the description, without checking it here."""
    return Field(json_schema_extra=keywords)


_ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Name = Annotated[Label, _described(maxLength=memories.NAME_CHARS)]
Names = Annotated[list[Name], _described(maxItems=rules.MAX_NAMES), _ONE_OR_MORE]
ScopeName = Annotated[Label, _described(minLength=1, maxLength=memories.NAME_CHARS)]
Id = Annotated[Label, _described(pattern=f"^{memories.ID.pattern}$")]
Kind = Annotated[Label, _described(enum=list(memories.SAVED_KINDS))]
KindOrForm = Annotated[Label, _described(enum=list(memories.KINDS))]
Visibility = Annotated[Label, _described(enum=[memories.SHARED, memories.PRIVATE])]
Words = Annotated[Text, _described(minLength=1)]
Count = Annotated[int, Field(ge=1, lt=1 << 31), WithJsonSchema({"type": "integer", "minimum": 1})]
Time = Annotated[
    int,
    PlainValidator(_time_ms),
    WithJsonSchema(
        {
            "type": ["string", "number"],
            "description": "ISO 8601 or Unix seconds",
            "examples": ["2026-03-01T09:30:00Z"],
        }
    ),
]


Share = Annotated[float, _described(minimum=0, maximum=1)]


class Trigger(JsonModel):
    tool: Name = ""
    pattern: Name = ""


class _Changeable(JsonModel):
    text: Words = b""
    session: Name = ""
    time_ms: Time = Field(0, alias="time")
    kind: Kind = ""
    tags: Names = Field(default_factory=list)
    visibility: Visibility = ""
    pinned_for: Names = Field(default_factory=list)
    value: Name = ""
    trigger: Trigger = Field(default_factory=Trigger)
    expires_at_ms: Time = Field(0, alias="expires_at")
    importance: Share = 0.5


class NewMemory(_Changeable):
    scope: ScopeName
    subject: Name = ""
    relation: Name = ""
    several: bool = False
    confidence: Share = 1.0
    key: Name = ""
    owner: Name = ""

    def to_proto(self) -> api.Memory:
        return api.Memory(**self.given())


class MemoryChange(_Changeable):
    version: Count = 0

    def to_proto(self, memory_id: str, body: JsonObject) -> tuple[api.Memory, list[str]]:
        """The new values, and the names of the fields to change. In the body, a null removes some of them."""
        removed = {field for name, field in _REMOVABLE.items() if name in body}
        if not (changed := sorted(self.model_fields_set - {"version"} | removed)):
            raise InvalidRequest("The request must change at least one of the memory's fields")
        return api.Memory(id=valid(memory_id), **self.given()), changed


class MemorySource(JsonModel):
    request_id: Label = ""
    conversation: Label = ""
    node: Label = ""
    reference: Label = ""


class ImportedMemory(NewMemory):
    id: Id = ""
    version: Count = 0
    source: MemorySource = Field(default_factory=MemorySource)
    superseded_by: Id = ""
    value: Label = ""
    quote: Name = ""
    form: Name = ""
    valid_from: Time = 0
    valid_to_ms: Time = Field(0, alias="valid_to")
    derived_from: list[Id] = Field(default_factory=list)
    conflicts_with: list[Id] = Field(default_factory=list)
    outdated_by: list[Id] = Field(default_factory=list)

    def to_proto(self) -> api.Memory:
        """`valid_from` only repeats `time`."""
        return api.Memory(**{name: value for name, value in self.given().items() if name != "valid_from"})


class MemoryImport(JsonModel):
    memories: Annotated[list[ImportedMemory], Field(fail_fast=True), _described(maxItems=rules.MAX_IMPORTED)]


class InScope(JsonModel):
    scope: ScopeName


class Consolidation(InScope):
    rebuild: bool = False


class Eviction(InScope):
    cap: Count = 0
    dry_run: bool = False


class _Filtered(InScope):
    as_of_ms: Time = Field(0, alias="as_of")
    since_ms: Time = Field(0, alias="since")
    until_ms: Time = Field(0, alias="until")
    kinds: Annotated[list[KindOrForm], _ONE_OR_MORE] = Field(default_factory=list, alias="kind")
    tags: Names = Field(default_factory=list)
    session: Name = ""
    all_owners: bool = False

    def _with_filter(self) -> JsonObject:
        fields = self.given()
        wanted = {
            name: fields.pop(name) for name in fields.keys() & api.MemoryFilter.DESCRIPTOR.fields_by_name
        }
        return fields | {"filter": wanted}


class MemorySearch(_Filtered):
    query: Words
    limit: Annotated[Count, _described(maximum=rules.MAX_HITS)] = 0
    kinds: Annotated[list[KindOrForm], BeforeValidator(_ONE_OR_MORE.func, KindOrForm | list[KindOrForm])] = (
        Field(default_factory=list, alias="kind")
    )
    recency: bool = False
    history: bool = False
    per_session: Count = 0
    streams: Annotated[list[Annotated[Label, _described(enum=list(get_args(Stream)))]], _ONE_OR_MORE] = Field(
        default_factory=list
    )

    def to_proto(self) -> api.SearchMemoriesRequest:
        return api.SearchMemoriesRequest(**self._with_filter())


class _Paged(InScope):
    limit: Annotated[Count, _described(maximum=rules.MAX_PAGE)] = 0
    after: Label = ""


class MemoryListing(_Paged, _Filtered):
    history: bool = False

    def to_proto(self) -> api.ListMemoriesRequest:
        return api.ListMemoriesRequest(**self._with_filter())


class TrailListing(_Paged):
    id: Id = ""

    def to_proto(self) -> api.ListMemoryEventsRequest:
        return api.ListMemoryEventsRequest(**self.given())


MODELS: tuple[type, ...] = (
    *(NewMemory, MemoryChange, MemoryImport, MemorySearch, InScope, MemoryListing, TrailListing),
    *(Consolidation, Eviction),
)
