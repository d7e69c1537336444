"""Vectors in Qdrant Edge, inside this process: one shard for each model."""

import fcntl
import logging
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import qdrant_edge as edge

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

log = logging.getLogger(__name__)


def _where(field: str, value: str) -> edge.Filter:
    return edge.Filter(must=[edge.FieldCondition(field, match=edge.MatchValue(value))])


class EmbeddedVectors:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._shards: dict[str, edge.EdgeShard] = {}
        self._lock = threading.Lock()
        self._cleanup = ExitStack()
        self._owned = False

    def put(self, key: Key, first_position: int, vectors: Vectors) -> None:
        points = [
            edge.Point(key.point_id(position), vector, key.payload(position))
            for position, vector in enumerate(vectors.tolist(), first_position)
        ]
        with self._using():
            self._shard(key).update(edge.UpdateOperation.upsert_points(points))

    def count(self, key: Key) -> int:
        with self._using():
            return self._shard(key).count(edge.CountRequest(filter=_where("passages", key.passages)))

    def has_member(self, key: MemberKey) -> bool:
        own = _where("original", original_id(key.tenant, key.digest))
        with self._using():
            return self._shard(key).count(edge.CountRequest(filter=own)) > 0

    def search(self, key: Key, vector: Vectors, limit: int) -> list[Hit]:
        request = edge.QueryRequest(
            limit,
            query=edge.Query.Nearest(vector.tolist()),
            filter=_where("passages", key.passages),
            with_payload=True,
            params=edge.SearchParams(exact=True),
        )
        with self._using():
            return [
                Hit((each.payload or {})["position"], each.score) for each in self._shard(key).query(request)
            ]

    def forget(self, tenant: str, digest: str) -> None:
        with self._using():
            for path in list(self._folder.glob(f"{COLLECTION_PREFIX}*")):
                if shard := self._open(path.name):
                    for doomed in (_where(field, original_id(tenant, digest)) for field in FILTERED_FIELDS):
                        # Most erasures are of tool results that have no vector, and a flush is slow.
                        if shard.count(edge.CountRequest(filter=doomed)):
                            shard.update(edge.UpdateOperation.delete_points_by_filter(doomed))
                            shard.flush()

    def close(self) -> None:
        with self._lock:
            while self._shards:
                self._shards.popitem()[1].close()
            self._cleanup.close()
            self._owned = False

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                if not self._owned:
                    # Two processes on one shard would damage it, and the second would take that for a crash.
                    self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                    self._cleanup.close()
                    fcntl.flock(
                        self._cleanup.enter_context((self._folder / "lock").open("a")),
                        fcntl.LOCK_EX | fcntl.LOCK_NB,
                    )
                    self._owned = True
                yield
        except BlockingIOError as error:
            raise Unavailable(
                f"Another retriever is using {self._folder}. Set qdrant_url to share vectors"
            ) from error
        except Exception as error:  # The binding raises plain exceptions.
            raise Unavailable(f"Embedded Qdrant failed: {error}") from error

    def _open(self, name: str) -> edge.EdgeShard | None:
        path = self._folder / name
        if name not in self._shards and path.exists():
            try:
                self._shards[name] = edge.EdgeShard.load(str(path))
            except Exception as error:
                log.warning("The vector index %s is damaged, and will be rebuilt: %s", path, error)
                shutil.rmtree(path)
        return self._shards.get(name)

    def _shard(self, key: Key) -> edge.EdgeShard:
        if shard := self._open(key.collection):
            return shard
        (path := self._folder / key.collection).mkdir()
        config = edge.EdgeConfig(edge.EdgeVectorParams(key.dimensions, edge.Distance.Cosine, on_disk=True))
        shard = self._shards[key.collection] = edge.EdgeShard.create(str(path), config)
        for field in FILTERED_FIELDS:
            shard.update(edge.UpdateOperation.create_field_index(field, edge.PayloadSchemaType.Keyword))
        return shard
