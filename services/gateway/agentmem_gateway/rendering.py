"""What one of the client's messages became for the engine. Its JSON is part of the stored format."""

import json
from dataclasses import dataclass

from agentmem_gateway.fold import Fold
from agentmem_gateway.messages import REASONING_FIELDS, text_of
from agentmem_gateway.shown import Shown
from agentmem_kv.text import JsonObject, dump_json

_FROZEN_FIELDS = frozenset({"role", "content", "tool_calls", "tool_call_id", *REASONING_FIELDS})


@dataclass(frozen=True)
class Rendering:
    messages: list[JsonObject]
    tokens_before: int
    tokens_after: int
    shown: tuple[Shown, ...] = ()
    # Which message stands for the client's. The others are recall calls and their results.
    own_index: int = 0
    fold: Fold | None = None
    # The revisions of the memories that it quotes.
    memories: tuple[str, ...] = ()

    def replay(self, sent: JsonObject, *, is_last: bool = False) -> list[JsonObject]:
        """The frozen messages. Fields that the gateway does not know come from the client's, as sent now."""
        own = self.messages[self.own_index]
        merged = {key: value for key, value in own.items() if key in _FROZEN_FIELDS or key in sent}
        for key, value in sent.items():
            # An SDK echoes a reply with a null for every field that it has.
            if key not in _FROZEN_FIELDS and (value is not None or sent["role"] != "assistant"):
                merged[key] = value
        if (_has_options(sent) or _has_options(own)) and text_of(sent) == text_of(own):
            merged["content"] = sent["content"]
        if is_last and sent["role"] == "assistant" and not sent.get("tool_calls"):
            merged = sent  # The model continues it, so even its white space counts.
        return [*self.messages[: self.own_index], merged, *self.messages[self.own_index + 1 :]]

    @property
    def quoted(self) -> list[Shown]:
        return [*self.shown, *(self.fold.quoted if self.fold else ())]

    def to_bytes(self) -> bytes:
        fields = vars(self) | {"shown": [vars(each) for each in self.shown]}
        del fields["fold"]
        if not self.memories:  # An older rendering must keep its bytes, which are its version.
            del fields["memories"]
        return dump_json(fields | {"fold": self.fold.as_json()} if self.fold else fields).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Rendering":
        fields = json.loads(data)
        fold = Fold.from_json(fields["fold"]) if "fold" in fields else None
        fields["memories"] = tuple(fields.get("memories", ()))
        return cls(**fields | {"shown": tuple(map(Shown.from_json, fields["shown"])), "fold": fold})


def _has_options(message: JsonObject) -> bool:
    """Whether a text part has more than its text, such as `cache_control`."""
    content = message.get("content")
    return isinstance(content, list) and any(part.get("type") == "text" and len(part) > 2 for part in content)
