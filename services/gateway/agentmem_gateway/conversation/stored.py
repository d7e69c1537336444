"""The stored format: how node ids are made, and the JSON of a rendering.

Stores written by any release must keep working. If a hash here changes, every stored conversation is
rendered anew and loses its hidden rounds. A message's own bytes come from `Wire.identity`.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.wire.message import Call, Message
from agentmem_gateway.wire.protocol import Request
from agentmem_gateway.wire.routes import WIRES
from agentmem_kv.internal.v1.retriever_pb2 import Query
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject, dump_json

_WIRES = {wire.name: wire for wire in WIRES}
_SHAPING_SETTINGS = {
    *("threshold_tokens", "view_budget", "whole_tokens", "follow_up_budget", "tool_policies"),
    *("line_numbers", "tool_budget"),
    *("profile", "embedding_model", "rerank_model", "fusion"),
}
# Released stores left these out of their ids, also where a user had set them.
_FORMER_DEFAULTS = [("follow_up_budget", 400), ("whole_tokens", 8000)]
# How a head is worded. A conversation keeps the edition of its first message, so that its head never changes.
FIRST_EDITION, EDITION = 0, 1


def derive(parent: bytes, *fields: object) -> bytes:
    return hashlib.sha256(parent + dump_json(fields, sort_keys=True).encode()).digest()


def shaping_settings(settings: Settings) -> JsonObject:
    """The settings that change prompts. Defaults are left out, so that a new setting changes no id."""
    shaping = settings.model_dump(include=_SHAPING_SETTINGS, exclude_defaults=True)
    return {name: value for name, value in shaping.items() if (name, value) not in _FORMER_DEFAULTS}


def namespace_id(caller: Caller, request: Request, recall_name: str, shaping: JsonObject) -> bytes:
    """Hashes everything but the head that makes one caller's prompts differ from another's."""
    who: list[object] = [caller.tenant, caller.owner, request.user, request.cache_salt]
    if caller.scope.name:
        who += [caller.scope.name, caller.scope.inject]
    if request.wire.name:
        who.append({"wire": request.wire.name})
    return derive(b"", who, request.model, recall_name, caller.mode, shaping)


def first_recall_tool(hint: str) -> tuple[str, JsonObject]:
    """The recall tool's description and schema in the first edition. Every edition's ids hash these."""
    selectors = {
        "sql": "SELECT over table data",
        "path": "JSON Pointer",
        "lines": "120-180, or all",
        "grep": "regex",
        "query": "what to find",
    }
    properties = {
        "ref": {"type": "string"},
        **{key: {"type": "string", "description": text} for key, text in selectors.items()},
        "offset": {"type": "integer"},
    }
    description = (
        "Read more of a tool result that is shown as an excerpt. Give its mem:// ref and one other"
        f" argument. Other tools take a ref in place of the whole result. {hint}"
    )
    return description.rstrip(), {"type": "object", "properties": properties, "required": ["ref"]}


def head_digest(tools_json: str, messages_json: str) -> str:
    return hashlib.sha256(f"{tools_json}\n{messages_json}".encode()).hexdigest()


def root_id(namespace: bytes, head_digest: str) -> bytes:
    return derive(namespace, head_digest)


def node_id(parent_id: bytes, identity: bytes) -> bytes:
    """A message's id hashes its parent's id, so a conversation is found again without a session id."""
    return hashlib.sha256(parent_id + identity).digest()


def view_ids(
    namespace: bytes, digest: str, query: Query, budget_tokens: int, call: Call
) -> tuple[bytes, bytes]:
    """Two ids under which a view is found by its content: one by its query, and one by its call."""
    content_id = derive(namespace, "view", digest)
    return (
        derive(content_id, query.question.hex(), query.arguments.hex(), query.remarks.hex(), budget_tokens),
        derive(content_id, call.id, call.signature),
    )


def expanded_call_ids(namespace: bytes, parent_id: bytes, expanded: Call) -> tuple[bytes, bytes]:
    """Two ids under which a call with expanded references finds the call as the model wrote it.

    The first works when the client trims its history, and the second when it changes call ids.
    """
    return (
        derive(namespace, "arguments", expanded.id, expanded.signature),
        derive(parent_id, "arguments", expanded.signature),
    )


def lone_original_id(digest: str) -> bytes:
    """The node that keeps an original that was stored outside any conversation."""
    return derive(b"", "offloaded", digest)


@dataclass(frozen=True)
class Shown:
    """An original that a prompt names, and the fingerprints of the units that the prompt quotes from it."""

    reference: str
    digest: str
    units: tuple[int, ...] = ()
    # If it is a later part of a file, with no numbers added: the number of its first line. Otherwise 0.
    first_line: int = 0

    def named_only(self) -> "Shown":
        return replace(self, units=()) if self.units else self


@dataclass(frozen=True)
class Decision:
    """How a long result is shown, and why."""

    shown: Literal["whole", "compact", "view", "repeat"]
    reason: str


@dataclass(frozen=True)
class Pointer:
    """One line that stands for lines of a result, because an earlier result shows them."""

    marker: str
    # The earlier result's position.
    source: int
    # The index of the first of the lines in the client's text, and the lines as they would be shown.
    start: int
    text: str

    @property
    def span(self) -> range:
        return range(self.start, self.start + self.text.count("\n") + 1)


@dataclass(frozen=True)
class Segment:
    """A stored transcript of the messages from position `start` up to position `end`."""

    original: Shown
    start: int
    end: int
    chars: int


@dataclass(frozen=True)
class StandIn:
    """A message that takes the place of one message. For a result, it is whole if it names no original."""

    message: Message
    tokens: int
    shown: tuple[Shown, ...] = ()


@dataclass(frozen=True)
class Fold:
    """What replaces the older part of a conversation. Positions count the messages after the head.

    A fold is saved with one node. It holds for that node's descendants, until one of them has its own fold.
    """

    # The messages before this position are in the segments. The prompt has `opening` in their place.
    cut: int = 0
    opening: Sequence[Message] = ()
    opening_tokens: int = 0
    segments: tuple[Segment, ...] = ()
    stand_ins: Mapping[int, StandIn] = field(default_factory=dict)

    @property
    def quoted(self) -> list[Shown]:
        return [
            *(segment.original for segment in self.segments),
            *(shown for stand_in in self.stand_ins.values() for shown in stand_in.shown),
        ]


@dataclass(frozen=True)
class Rendering:
    """The messages that the engine gets for one of the client's messages."""

    messages: Sequence[Message]
    tokens_before: int
    tokens_after: int
    shown: tuple[Shown, ...] = ()
    # Which of the messages stands for the client's. The others are recall calls and their results.
    own_index: int = 0
    fold: Fold | None = None
    # The revisions of the memories that the messages quote.
    memories: tuple[str, ...] = ()
    decision: Decision | None = None
    # For a reply: by how much the engine's count of its prompt passed the gateway's, mostly for images.
    uncounted_tokens: int = 0
    pointers: tuple[Pointer, ...] = ()
    edition: int = EDITION

    @property
    def own(self) -> Message:
        return self.messages[self.own_index]

    @property
    def quoted(self) -> list[Shown]:
        return [*self.shown, *(self.fold.quoted if self.fold else ())]

    def to_bytes(self) -> bytes:
        """The store hashes these bytes as the version, so what was read must be written back the same."""
        fields = {
            "messages": write_messages(self.messages),
            "tokens_before": self.tokens_before,
            "tokens_after": self.tokens_after,
            "shown": _write_shown(self.shown),
            "own_index": self.own_index,
        }
        if self.memories:
            fields["memories"] = self.memories
        if self.fold:
            fields["fold"] = _write_fold(self.fold)
        if self.uncounted_tokens:
            fields["uncounted_tokens"] = self.uncounted_tokens
        if self.decision:
            fields["decision"] = asdict(self.decision)
        if self.pointers:
            fields["pointers"] = [*map(asdict, self.pointers)]
        if self.edition != FIRST_EDITION:
            fields["edition"] = self.edition
        return dump_json(fields).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Rendering":
        fields = json.loads(data)
        return cls(
            read_messages(fields["messages"]),
            fields["tokens_before"],
            fields["tokens_after"],
            _read_shown(fields["shown"]),
            fields["own_index"],
            _read_fold(fields["fold"]) if "fold" in fields else None,
            tuple(fields.get("memories", ())),
            Decision(**fields["decision"]) if "decision" in fields else None,
            fields.get("uncounted_tokens", 0),
            tuple(Pointer(**pointer) for pointer in fields.get("pointers", ())),
            fields.get("edition", FIRST_EDITION),
        )


def write_messages(messages: Iterable[Message]) -> list[Any]:
    """A message is stored as its protocol's own JSON. Except for chat, its wire's name goes with it."""
    return [[message.wire, message.raw] if message.wire else message.raw for message in messages]


def read_messages(stored: Iterable[Any]) -> list[Message]:
    named = (entry if isinstance(entry, list) else ("", entry) for entry in stored)
    return [_WIRES[name].read_message(raw) for name, raw in named]


def _write_shown(originals: Iterable[Shown]) -> list[JsonObject]:
    return [
        {"reference": shown.reference, "digest": shown.digest, "units": shown.units}
        | ({"first_line": shown.first_line} if shown.first_line else {})
        for shown in originals
    ]


def _read_shown(stored: Iterable[JsonObject]) -> tuple[Shown, ...]:
    return tuple(
        Shown(fields["reference"], fields["digest"], tuple(fields["units"]), fields.get("first_line", 0))
        for fields in stored
    )


def _write_fold(fold: Fold) -> JsonObject:
    return {
        "cut": fold.cut,
        "opening": write_messages(fold.opening),
        "opening_tokens": fold.opening_tokens,
        "segments": [
            {
                "original": _write_shown([segment.original])[0],
                "start": segment.start,
                "end": segment.end,
                "chars": segment.chars,
            }
            for segment in fold.segments
        ],
        "stand_ins": {
            position: {
                "message": write_messages([stand_in.message])[0],
                "tokens": stand_in.tokens,
                "shown": _write_shown(stand_in.shown),
            }
            for position, stand_in in fold.stand_ins.items()
        },
    }


def _read_fold(stored: JsonObject) -> Fold:
    segments = tuple(
        Segment(_read_shown([fields["original"]])[0], fields["start"], fields["end"], fields["chars"])
        for fields in stored["segments"]
    )
    stand_ins = {
        int(position): StandIn(
            read_messages([fields["message"]])[0], fields["tokens"], _read_shown(fields["shown"])
        )
        for position, fields in stored["stand_ins"].items()
    }
    return Fold(
        stored["cut"], read_messages(stored["opening"]), stored["opening_tokens"], segments, stand_ins
    )
