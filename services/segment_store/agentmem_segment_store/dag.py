"""The segment DAG: one node per message, holding its frozen rendering and its provenance."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa
import zstandard

from agentmem_kv.errors import NotFound
from agentmem_kv.internal.v1.segment_store_pb2 import Node
from agentmem_segment_store.database import Database
from agentmem_segment_store.schema import nodes, now_ms, sources

_IDS_PER_STATEMENT = 5000
_PATH_NODES = 20_000
_OTHER_NODES = 100
# Not safe across threads, but used only inside a write, of which there is one at a time.
_COMPRESSOR = zstandard.ZstdCompressor()
# Built once: making a statement costs more than running it.
_NAMED = sa.and_(
    nodes.c.tenant == sa.bindparam("tenant"), nodes.c.id.in_(sa.bindparam("ids", expanding=True))
)
_VERSIONS = sa.select(nodes.c.id, nodes.c.version).where(_NAMED)
_RENDERINGS = sa.select(nodes.c.id, nodes.c.version, nodes.c.rendering).where(_NAMED)
_DELETE = nodes.delete().where(_NAMED)
_INSERT_NODE = nodes.insert()
_INSERT_SOURCE = sources.insert()


def get(database: Database, tenant: str, held: dict[bytes, bytes]) -> tuple[list[Node], list[bytes]]:
    """Returns the nodes whose version differs from the one held, and the ids that are not stored."""
    with database.read() as connection:
        versions = dict(_rows(connection, _VERSIONS, tenant, list(held)))
        stale = [node_id for node_id, version in versions.items() if version != held[node_id]]
        changed = _read(connection, tenant, stale)
    return list(changed.values()), [node_id for node_id in held if node_id not in versions]


def put(database: Database, tenant: str, new: Sequence[Node]) -> list[Node]:
    """Returns the node that stands for each id: an earlier writer's in full, else only its version."""
    try:
        with database.write(tenant) as connection:
            if replaced := [node.id for node in new if node.replace]:
                connection.execute(_DELETE, {"tenant": tenant, "ids": replaced})
            standing = _read(connection, tenant, [node.id for node in new if not node.replace])
            fresh = {node.id: node for node in new if node.id not in standing}.values()
            rows = [_node_row(tenant, node) for node in fresh]
            if rows:
                connection.execute(_INSERT_NODE, rows)
            if links := [row for node in fresh for row in _source_rows(tenant, node)]:
                connection.execute(_INSERT_SOURCE, links)
    except sa.exc.IntegrityError:
        raise NotFound("A rendering quotes an original that has been deleted") from None
    standing |= {row["id"]: Node(id=row["id"], version=row["version"]) for row in rows}
    return [standing[node.id] for node in new]


def surroundings(
    connection: sa.Connection, tenant: str, conversation_id: bytes, tip_id: bytes
) -> tuple[list[Node], list[Node]]:
    """The path that ends at a node, oldest first; and the conversation's nodes nearest in time to its end."""
    columns = nodes.c.id, nodes.c.parent_id, nodes.c.created_ms, nodes.c.rendering
    own = nodes.c.tenant == tenant
    walk = (
        sa.select(*columns, sa.literal(1).label("depth")).where(own, nodes.c.id == tip_id).cte(recursive=True)
    )
    walk = walk.union_all(
        sa.select(*columns, walk.c.depth + 1).where(
            own, nodes.c.id == walk.c.parent_id, walk.c.depth < _PATH_NODES
        )
    )
    path = connection.execute(sa.select(walk).order_by(walk.c.depth.desc())).all()
    near = sa.select(*columns).where(own, nodes.c.conversation_id == conversation_id).limit(_OTHER_NODES)
    created, end_ms = nodes.c.created_ms, path[-1].created_ms if path else now_ms()
    earlier = connection.execute(near.where(created < end_ms).order_by(created.desc())).all()
    later = connection.execute(near.where(created >= end_ms).order_by(created)).all()
    on_path = {row.id for row in path}
    return [_linked(row) for row in path], [
        _linked(row) for row in [*earlier[::-1], *later] if row.id not in on_path
    ]


def _linked(row: Any) -> Node:
    return Node(id=row.id, parent_id=row.parent_id, rendering=zstandard.decompress(row.rendering))


def _read(connection: sa.Connection, tenant: str, ids: list[bytes]) -> dict[bytes, Node]:
    return {
        node_id: Node(id=node_id, version=version, rendering=zstandard.decompress(rendering))
        for node_id, version, rendering in _rows(connection, _RENDERINGS, tenant, ids)
    }


def _rows(connection: sa.Connection, select: sa.Executable, tenant: str, ids: list[bytes]) -> Iterator[Any]:
    for start in range(0, len(ids), _IDS_PER_STATEMENT):
        yield from connection.execute(
            select, {"tenant": tenant, "ids": ids[start : start + _IDS_PER_STATEMENT]}
        ).all()


def _node_row(tenant: str, node: Node) -> dict[str, Any]:
    return {
        "tenant": tenant,
        "id": node.id,
        "parent_id": node.parent_id,
        "conversation_id": node.conversation_id,
        "version": hashlib.sha256(node.rendering).digest()[:12],
        "created_ms": now_ms(),
        "rendering": _COMPRESSOR.compress(node.rendering),
    }


def _source_rows(tenant: str, node: Node) -> list[dict[str, Any]]:
    return [
        {
            "tenant": tenant,
            "node_id": node.id,
            "digest": digest,
            "tool": source.tool,
            "call_id": source.call_id,
        }
        for digest, source in {source.digest: source for source in node.sources}.items()
    ]
