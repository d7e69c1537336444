"""Outdating tool results: a later result of the same call does that, and so does an edit of the file."""

import re
from collections.abc import Iterable
from posixpath import basename

import sqlalchemy as sa

from agentmem_kv import memories as names
from agentmem_kv import rights
from agentmem_kv.internal.v1.memory_store_pb2 import Touch
from agentmem_kv.v1.memory_pb2 import Memory
from agentmem_segment_store.memory import facts, rows
from agentmem_segment_store.memory.rows import Trail
from agentmem_segment_store.schema import memories, memory_repeats

_MOST_REPEATS = 30


def chain_of(result: Memory, touch: Touch) -> bytes:
    """Only results that still hold are in a chain."""
    return _chain(result, basename(touch.reads) or touch.action.hex())


def outdate_earlier(trail: Trail, result: Memory, touch: Touch) -> None:
    chains = {chain_of(result, touch), *(_chain(result, basename(path)) for path in touch.edits)}
    others = memories.c.chain_id.in_(chains), memories.c.id != result.id
    for earlier in rows.select(trail.connection, trail.actor.tenant, *others):
        call = _call(earlier.memory)
        is_same_call = call == _call(result) or not (touch.reads or touch.edits)
        is_outdated = is_same_call or any(_names_file(call, path) for path in touch.edits)
        if is_outdated and earlier.memory.time_ms <= result.time_ms:
            facts.mark_outdated(trail, earlier, [result.id])
            set_chain(trail, earlier.memory, None)


def note_repeats(trail: Trail, repeated: Iterable[Memory]) -> None:
    tenant = trail.actor.tenant
    noted = [
        {"tenant": tenant, "memory_id": result.id, "session_id": _session_id(result)} for result in repeated
    ]
    trail.database.insert(trail.connection, memory_repeats, noted)


def repeated_in(connection: sa.Connection, tenant: str, episode: Memory) -> list[Memory]:
    """The results of other sessions that this episode's session got again."""
    noted = sa.select(memory_repeats.c.memory_id).filter_by(tenant=tenant, session_id=_session_id(episode))
    found = rows.by_ids(connection, tenant, connection.scalars(noted.limit(_MOST_REPEATS)).all())
    return [stored.memory for stored in found if rights.is_visible(stored.memory, episode.owner)]


def _session_id(episode: Memory) -> bytes:
    return names.hashed(episode.scope, episode.session, episode.owner)


def set_chain(trail: Trail, result: Memory, chain_id: bytes | None) -> None:
    row = memories.update().filter_by(tenant=trail.actor.tenant, id=result.id)
    trail.connection.execute(row.values(chain_id=chain_id))


def _chain(result: Memory, name: str) -> bytes:
    return names.hashed("result", result.scope, name, *[result.owner] * (result.visibility == names.PRIVATE))


def _call(result: Memory) -> str:
    return names.split_result(result)[0][:1000]


def _names_file(call: str, path: str) -> bool:
    """One call may give a file's absolute path, and another its relative path."""
    edited = f"/{path.lstrip('/')}"
    named = (f"/{word.removeprefix('./').lstrip('/')}" for word in re.findall(r"[^\s\"'=,()\\]+", call))
    return path in call or any(edited.endswith(word) or word.endswith(edited) for word in named)
