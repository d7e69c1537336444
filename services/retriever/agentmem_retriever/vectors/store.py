"""What both homes of the vectors offer. Either can be lost: vectors are rebuilt from the segment store."""

import hashlib
import uuid
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
COLLECTION_PREFIX = "agentmem_"
FILTERED_FIELDS = ("original", "passages")


def _hashed(*fields: str) -> str:
    return hashlib.sha256("\n".join(fields).encode()).hexdigest()[:32]


def original_id(tenant: str, digest: str) -> str:
    return _hashed(tenant, digest)


@dataclass(frozen=True)
class Key:
    """One original's vectors."""

    tenant: str
    digest: str
    model: str
    dimensions: int
    # A hash of the texts that were embedded, which another release may cut differently.
    cut: str

    @property
    def collection(self) -> str:
        return COLLECTION_PREFIX + _hashed(self.model, str(self.dimensions))[:16]

    @property
    def passages(self) -> str:
        return _hashed(self.tenant, self.digest, self.cut)

    def point_id(self, position: int) -> str:
        return str(uuid.UUID(_hashed(self.passages, str(position))))

    def payload(self, position: int) -> dict[str, str | int]:
        return {
            "original": original_id(self.tenant, self.digest),
            "passages": self.passages,
            "position": position,
        }


@dataclass(frozen=True)
class MemberKey(Key):
    """Vectors that are searched and counted with all others of the group that `cut` names."""

    @property
    def passages(self) -> str:
        return original_id(self.tenant, self.cut)


@dataclass(frozen=True)
class Hit:
    position: int
    similarity: float


class VectorStore(Protocol):
    """Every method raises Unavailable when Qdrant fails."""

    def put(self, key: Key, first_position: int, vectors: Vectors) -> None: ...

    def count(self, key: Key) -> int: ...

    def has_member(self, key: MemberKey) -> bool: ...

    def search(self, key: Key, vector: Vectors, limit: int) -> list[Hit]:
        """The nearest by cosine, nearest first."""

    def forget(self, tenant: str, digest: str) -> None:
        """Drops an original's vectors, or a whole group's, whichever model made them."""

    def close(self) -> None: ...
