"""Outdating tool results: a later result of the same call does that, and so does an edit of the file."""

import re
from posixpath import basename

from agentmem_kv import memories as names
from agentmem_kv.internal.v1.memory_store_pb2 import Touch
from agentmem_kv.text import decode
from agentmem_kv.v1.memory_pb2 import Memory
from agentmem_segment_store.memory import facts, rows
from agentmem_segment_store.memory.rows import Trail
from agentmem_segment_store.schema import memories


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


def set_chain(trail: Trail, result: Memory, chain_id: bytes | None) -> None:
    row = memories.update().filter_by(tenant=trail.actor.tenant, id=result.id)
    trail.connection.execute(row.values(chain_id=chain_id))


def _chain(result: Memory, name: str) -> bytes:
    return names.hashed("result", result.scope, name, *[result.owner] * (result.visibility == names.PRIVATE))


def _call(result: Memory) -> str:
    return decode(result.text.partition(b"): ")[0])[:1000]


def _names_file(call: str, path: str) -> bool:
    """One call may give a file's absolute path, and another its relative path."""
    edited = f"/{path.lstrip('/')}"
    named = (f"/{word.removeprefix('./').lstrip('/')}" for word in re.findall(r"[^\s\"'=,()\\]+", call))
    return path in call or any(edited.endswith(word) or word.endswith(edited) for word in named)
