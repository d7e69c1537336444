"""What one of the client's messages became for the engine. Its JSON is part of the stored format."""

import json
from dataclasses import asdict, dataclass

from agentmem_gateway.messages import KNOWN_FIELDS
from agentmem_kv.text import JsonObject, dump_json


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

    def replay(self, sent: JsonObject) -> list[JsonObject]:
        """The frozen messages. Fields that the gateway does not know come from the client's, as sent now."""
        own = self.messages[self.own_index]
        if own.keys() <= KNOWN_FIELDS and sent.keys() <= KNOWN_FIELDS:
            return self.messages
        merged = {key: value for key, value in own.items() if key in KNOWN_FIELDS}
        for key, value in sent.items():
            # An SDK echoes a reply with a null for every field that it has.
            if key not in KNOWN_FIELDS and (value is not None or sent["role"] != "assistant"):
                merged[key] = value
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
