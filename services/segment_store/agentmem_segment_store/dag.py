"""The segment DAG: one node per message, holding its frozen rendering and its provenance."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

import sqlalchemy as sa
import zstandard

from agentmem_kv.errors import NotFound
from agentmem_kv.internal.v1.segment_store_pb2 import Node
from agentmem_kv.memories import id_of, revision
from agentmem_kv.references import rendering_version
from agentmem_kv.times import now_ms
from agentmem_segment_store.database import Database, batches
from agentmem_segment_store.schema import conversations, memories, memory_quotes, nodes, sources

_PATH_NODES = 20_000
_OTHER_NODES = 100
_PER_THREAD = threading.local()
# Built once: making a statement costs more than running it.
_TENANT = sa.bindparam("tenant", type_=sa.String)
_IDS = sa.bindparam("ids", type_=sa.LargeBinary, expanding=True)
_NAMED = sa.and_(nodes.c.tenant == _TENANT, nodes.c.id.in_(_IDS))
_VERSIONS = sa.select(nodes.c.id, nodes.c.version).where(_NAMED)
_RENDERINGS = sa.select(nodes.c.id, nodes.c.version, nodes.c.rendering).where(_NAMED)
_UNLINK = sources.delete().where(sources.c.tenant == _TENANT, sources.c.node_id.in_(_IDS))


def get(database: Database, tenant: str, held: dict[bytes, bytes]) -> tuple[list[Node], list[bytes]]:
    """Returns the nodes whose version differs from the one held, and the ids that are not stored."""
    with database.read() as connection:
        versions = dict(_rows(connection, _VERSIONS, tenant, list(held)))
        same = {node_id for node_id, version in versions.items() if version == held[node_id]}
        changed = _read(connection, tenant, [node_id for node_id in versions if node_id not in same])
    return list(changed.values()), [
        node_id for node_id in held if node_id not in same and node_id not in changed
    ]


def put(database: Database, tenant: str, new: Sequence[Node]) -> list[Node]:
    """Returns the node that stands for each id: an earlier writer's in full, else only its version."""
    # One conversation's writers take turns. Others share only records, which all lock in this order.
    drafts = dict(sorted({node.id: node for node in new}.items()))
    rows = {node_id: _node_row(tenant, node) for node_id, node in drafts.items()}
    conversation_ids = sorted({node.conversation_id for node in new} - {b""})
    try:
        # A batch may hold any number of conversations, so they share 256 locks.
        with database.write(tenant, keys={id_[:1].hex() for id_ in conversation_ids} or [""]) as connection:
            written = database.insert_new(connection, nodes, list(rows.values()))
            if taken := sorted(drafts.keys() - written):
                standing = _read(connection, tenant, [each for each in taken if not drafts[each].replace])
                replaced = [
                    each
                    for each in taken
                    if each not in standing or standing[each].version == drafts[each].replaces_version
                ]
                database.insert(connection, nodes, [rows[each] for each in replaced], replace=True)
                for some in batches(replaced):
                    connection.execute(_UNLINK, {"tenant": tenant, "ids": some})
                written += replaced
            else:
                standing = {}
            database.insert(
                connection, sources, [row for each in written for row in _source_rows(tenant, drafts[each])]
            )
            for each in (drafts[node_id] for node_id in written if drafts[node_id].memories):
                _quote_memories(database, connection, tenant, each)
            used = [{"tenant": tenant, "id": id_, "used_ms": now_ms()} for id_ in conversation_ids]
            database.insert(connection, conversations, used, replace=True)
    except sa.exc.IntegrityError as error:
        raise NotFound("A rendering quotes an original that has been deleted") from error
    standing |= {each: Node(id=each, version=rows[each]["version"]) for each in written}
    return [standing[node.id] for node in new]


def _quote_memories(database: Database, connection: sa.Connection, tenant: str, node: Node) -> None:
    ids = sorted(set(map(id_of, node.memories)))
    standing = sa.select(memories.c.id, memories.c.seq).filter_by(tenant=tenant).where(memories.c.id.in_(ids))
    if {revision(*row) for row in connection.execute(standing)} != set(node.memories):
        raise NotFound("A rendering quotes a memory that has changed")
    quote = {"tenant": tenant, "node_id": node.id, "conversation_id": node.conversation_id}
    database.insert(connection, memory_quotes, [quote | {"memory_id": each} for each in ids])


def unpacked(rendering: bytes, version: bytes) -> bytes | None:
    """None if it is damaged."""
    try:
        data = zstandard.decompress(rendering)
    except (zstandard.ZstdError, MemoryError):
        return None
    return data if rendering_version(data) == version else None


def surroundings(
    connection: sa.Connection, tenant: str, conversation_id: bytes, tip_id: bytes
) -> tuple[list[Node], list[Node]]:
    """The path that ends at a node, oldest first; and the conversation's nodes nearest in time to its end."""
    columns = nodes.c["id", "parent_id", "created_ms", "version", "rendering"]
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
    return _linked(path), _linked(row for row in [*earlier[::-1], *later] if row.id not in on_path)


def _linked(rows: Iterable[Any]) -> list[Node]:
    return [
        Node(id=row.id, parent_id=row.parent_id, rendering=data)
        for row in rows
        if (data := unpacked(row.rendering, row.version)) is not None
    ]


def _read(connection: sa.Connection, tenant: str, ids: list[bytes]) -> dict[bytes, Node]:
    """A damaged node counts as absent, so it is rendered and written again."""
    return {
        node_id: Node(id=node_id, version=version, rendering=data)
        for node_id, version, rendering in _rows(connection, _RENDERINGS, tenant, ids)
        if (data := unpacked(rendering, version)) is not None
    }


def _rows(connection: sa.Connection, select: sa.Executable, tenant: str, ids: list[bytes]) -> Iterator[Any]:
    for some in batches(ids):
        yield from connection.execute(select, {"tenant": tenant, "ids": some}).all()


def _compressor() -> zstandard.ZstdCompressor:
    """Making one costs more than compressing a rendering, and it is not safe across threads."""
    if not hasattr(_PER_THREAD, "compressor"):
        _PER_THREAD.compressor = zstandard.ZstdCompressor()
    return cast(zstandard.ZstdCompressor, _PER_THREAD.compressor)


def _node_row(tenant: str, node: Node) -> dict[str, Any]:
    return {
        "tenant": tenant,
        "id": node.id,
        "parent_id": node.parent_id,
        "conversation_id": node.conversation_id,
        "version": rendering_version(node.rendering),
        "created_ms": now_ms(),
        "rendering": _compressor().compress(node.rendering),
    }


def _source_rows(tenant: str, node: Node) -> list[dict[str, Any]]:
    return [
        {
            "tenant": tenant,
            "node_id": node_id,
            "digest": digest,
            "tool": source.tool,
            "call_id": source.call_id,
        }
        for (node_id, digest), source in {
            (each.holder_id or node.id, each.digest): each for each in node.sources
        }.items()
    ]
