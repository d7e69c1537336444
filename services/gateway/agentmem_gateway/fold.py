"""A fold: what stands in for the older part of a conversation. Its JSON is part of the stored format.

A fold is frozen with a node of the request that made it, and holds for that node's descendants until
one of them has a fold of its own. Positions count the messages after the head.
"""

from dataclasses import asdict, dataclass, field

from agentmem_gateway.shown import Shown
from agentmem_kv.text import JsonObject


@dataclass(frozen=True)
class Segment:
    """The stored record of the messages from `start` up to `end`."""

    original: Shown
    start: int
    end: int
    chars: int


@dataclass(frozen=True)
class StandIn:
    """One message in its shrunken form."""

    message: JsonObject
    tokens: int
    shown: tuple[Shown, ...] = ()


@dataclass(frozen=True)
class Fold:
    # The messages before this position are in the segments, and the opening stands for them.
    cut: int = 0
    opening: list[JsonObject] = field(default_factory=list)
    opening_tokens: int = 0
    segments: tuple[Segment, ...] = ()
    stand_ins: dict[int, StandIn] = field(default_factory=dict)

    @property
    def quoted(self) -> list[Shown]:
        return [
            *(each.original for each in self.segments),
            *(one for each in self.stand_ins.values() for one in each.shown),
        ]

    def as_json(self) -> JsonObject:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: JsonObject) -> "Fold":
        segments = tuple(
            Segment(**each | {"original": Shown.from_json(each["original"])}) for each in fields["segments"]
        )
        stand_ins = {
            int(position): StandIn(**each | {"shown": tuple(map(Shown.from_json, each["shown"]))})
            for position, each in fields["stand_ins"].items()
        }
        return cls(fields["cut"], fields["opening"], fields["opening_tokens"], segments, stand_ins)


NO_FOLD = Fold()
