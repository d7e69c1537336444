"""Vectors in a Qdrant server: one collection for each model."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from qdrant_client import QdrantClient, models

from agentmem_kv.errors import Unavailable
from agentmem_retriever.vectors.store import (
    COLLECTION_PREFIX,
    FILTERED_FIELDS,
    Hit,
    Key,
    MemberKey,
    Vectors,
    original_id,
)

_TIMEOUT_S = 5
# After a failure, no request waits for Qdrant for this long.
_REST_S = 5.0


def connect(url: str, api_key: str) -> "ServerVectors":
    # The version check would hold up the start while Qdrant is down. A URL without a port means its scheme's.
    return ServerVectors(
        QdrantClient(url, port=None, api_key=api_key or None, timeout=_TIMEOUT_S, check_compatibility=False)
    )


def _where(field: str, value: str) -> models.Filter:
    return models.Filter(must=[models.FieldCondition(key=field, match=models.MatchValue(value=value))])


class ServerVectors:
    def __init__(self, client: QdrantClient) -> None:
        self._client = client
        self._known: set[str] = set()
        self._retry_at = 0.0

    def put(self, key: Key, first_position: int, vectors: Vectors) -> None:
        points = [
            models.PointStruct(id=key.point_id(position), vector=vector, payload=key.payload(position))
            for position, vector in enumerate(vectors.tolist(), first_position)
        ]
        with self._using():
            self._client.upsert(self._collection(key), points)

    def count(self, key: Key) -> int:
        with self._using():
            return self._client.count(self._collection(key), _where("passages", key.passages)).count

    def has_member(self, key: MemberKey) -> bool:
        own = _where("original", original_id(key.tenant, key.digest))
        with self._using():
            return self._client.count(self._collection(key), own).count > 0

    def search(self, key: Key, vector: Vectors, limit: int) -> list[Hit]:
        with self._using():
            found = self._client.query_points(
                self._collection(key),
                vector.tolist(),
                query_filter=_where("passages", key.passages),
                limit=limit,
            )
        return [Hit((each.payload or {})["position"], each.score) for each in found.points]

    def forget(self, tenant: str, digest: str) -> None:
        with self._using():
            for collection in self._client.get_collections().collections:
                if collection.name.startswith(COLLECTION_PREFIX):
                    for field in FILTERED_FIELDS:
                        self._client.delete(collection.name, _where(field, original_id(tenant, digest)))

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _using(self) -> Iterator[None]:
        if time.monotonic() < self._retry_at:
            raise Unavailable("Qdrant failed a moment ago")
        try:
            yield
        except Exception as error:  # The client's errors share no narrower base class.
            self._retry_at = time.monotonic() + _REST_S
            self._known.clear()  # The server may come back empty.
            raise Unavailable(f"Qdrant failed: {error}") from error

    def _collection(self, key: Key) -> str:
        name = key.collection
        if name not in self._known:
            if not self._client.collection_exists(name):
                self._create(name, key.dimensions)
            for field in FILTERED_FIELDS:
                self._client.create_payload_index(name, field, models.PayloadSchemaType.KEYWORD)
            self._known.add(name)
        return name

    def _create(self, name: str, dimensions: int) -> None:
        vectors = models.VectorParams(size=dimensions, distance=models.Distance.COSINE, on_disk=True)
        try:
            # Every search is inside one original or scope, so a graph over all would go unused.
            self._client.create_collection(name, vectors, hnsw_config=models.HnswConfigDiff(m=0))
        except Exception:
            if not self._client.collection_exists(name):  # Else another replica was quicker.
                raise
