"""vLLM's KV events on the wire: maps with a `type` since 0.32, tagged arrays in 0.19.1.

Events hold a prompt's token ids and its cache salt. The decoders skip both without reading them.
"""

from dataclasses import dataclass
from enum import Enum
from typing import Any

import msgspec

BlockHash = int | bytes
_SKIPPED = msgspec.Raw(b"\xc0")
DEVICE = "device"
# Tiers go by the names in vLLM's metrics. A CPU build calls its own cache "GPU" too.
_TIERS = {"": DEVICE, "gpu": DEVICE, "cpu": "host", "storage": "disk"}


class Kind(Enum):
    stored = "BlockStored"
    removed = "BlockRemoved"
    cleared = "AllBlocksCleared"


_KINDS = {kind.value: kind for kind in Kind}


@dataclass(frozen=True, slots=True)
class Layers:
    """What kind of layers a group has."""

    kind: str
    sliding_window_tokens: int | None


@dataclass(frozen=True, slots=True)
class Event:
    kind: Kind
    hashes: list[BlockHash]
    # A hybrid model has several groups of layers, each with blocks of its own.
    group: int = 0
    tier: str = DEVICE
    # Only a store says this.
    layers: Layers | None = None


@dataclass(frozen=True, slots=True)
class Batch:
    time: float
    events: list[Event]


class _WireBatch(msgspec.Struct, array_like=True):
    time: float
    events: list[msgspec.Raw]


class _MapEvent(msgspec.Struct):
    type: str
    block_hashes: list[BlockHash] = []
    medium: str | None = None
    group_idx: int | None = None
    kv_cache_spec_kind: str | None = None
    kv_cache_spec_sliding_window: int | None = None


class _ArrayEvent(msgspec.Struct, array_like=True):
    type: str
    block_hashes: list[BlockHash] = []
    # In BlockStored the parent's hash, in BlockRemoved the medium.
    third: Any = None
    token_ids: msgspec.Raw = _SKIPPED
    block_size: msgspec.Raw = _SKIPPED
    lora_id: msgspec.Raw = _SKIPPED
    medium: str | None = None


_BATCH = msgspec.msgpack.Decoder(_WireBatch)
_MAP = msgspec.msgpack.Decoder(_MapEvent)
_ARRAY = msgspec.msgpack.Decoder(_ArrayEvent)
_ARRAY_MARKS = {*range(0x90, 0xA0), 0xDC, 0xDD}


def decode(payload: bytes) -> Batch:
    """Raises msgspec.DecodeError. Events of a type that a later vLLM adds are left out."""
    batch = _BATCH.decode(payload)
    return Batch(batch.time, [event for raw in batch.events if (event := _event(raw))])


def _event(raw: msgspec.Raw) -> Event | None:
    layers = None
    if memoryview(raw)[0] in _ARRAY_MARKS:
        array = _ARRAY.decode(raw)
        kind, hashes, group = _KINDS.get(array.type), array.block_hashes, 0
        medium = array.third if kind is Kind.removed else array.medium
    else:
        named = _MAP.decode(raw)
        kind, hashes, group = _KINDS.get(named.type), named.block_hashes, named.group_idx or 0
        medium = named.medium
        if named.kv_cache_spec_kind:
            layers = Layers(named.kv_cache_spec_kind, named.kv_cache_spec_sliding_window)
    name = str(medium or "").lower()
    return Event(kind, hashes, group, _TIERS.get(name, name), layers) if kind else None
