"""What one of the client's messages became for the engine. Its JSON is part of the stored format."""

import json
from dataclasses import asdict, dataclass

from agentmem_gateway.messages import REASONING_FIELDS, text_of
from agentmem_kv.text import JsonObject, dump_json

_FROZEN_FIELDS = frozenset({"role", "content", "tool_calls", "tool_call_id", *REASONING_FIELDS})


@dataclass(frozen=True)
class Shown:
    """An original that a rendering names, and the fingerprints of the units that it quotes."""

    reference: str
    digest: str
    units: tuple[int, ...] = ()


@dataclass(frozen=True)
class Rendering:
    messages: list[JsonObject]
    tokens_before: int
    tokens_after: int
    shown: tuple[Shown, ...] = ()
    # Which message stands for the client's. The others are recall calls and their results.
    own_index: int = 0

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

    def to_bytes(self) -> bytes:
        return dump_json(vars(self) | {"shown": [asdict(each) for each in self.shown]}).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Rendering":
        fields = json.loads(data)
        shown = tuple(
            Shown(each["reference"], each["digest"], tuple(each["units"])) for each in fields["shown"]
        )
        return cls(**fields | {"shown": shown})


def _has_options(message: JsonObject) -> bool:
    """Whether a text part has more than its text, such as `cache_control`."""
    content = message.get("content")
    return isinstance(content, list) and any(part.get("type") == "text" and len(part) > 2 for part in content)
