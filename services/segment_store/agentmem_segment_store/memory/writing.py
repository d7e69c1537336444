"""Adding, changing and deleting memories."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from agentmem_kv import memories as names
from agentmem_kv import rights
from agentmem_kv.errors import InvalidRequest, NotFound
from agentmem_kv.internal.v1 import memory_store_pb2 as pb
from agentmem_kv.references import SCHEME
from agentmem_kv.times import now_ms
from agentmem_kv.v1.memory_pb2 import Memory
from agentmem_segment_store import originals
from agentmem_segment_store.database import Database, Row, batches
from agentmem_segment_store.memory import copies, keys, results, rows, sharing, withdrawal
from agentmem_segment_store.memory.changes import changing
from agentmem_segment_store.memory.rows import Trail
from agentmem_segment_store.schema import memories, memory_events, memory_sources

_MOST_REMINDERS = 200


def put(database: Database, actor: pb.Actor, request: pb.PutMemoriesRequest) -> pb.PutMemoriesResponse:
    may_supersede = any(memory.key or memory.subject for memory in request.memories)
    with changing(database, request.actor, alone=may_supersede or bool(request.now_shared)) as trail:
        sharing.set_visibility(trail, request.now_shared, names.SHARED)
        _renew(trail, request)
        new, waiting = _untaken(trail, request), list[Row]()
        if request.action == "captured":
            written = {memory.id: memory.source.node for memory in new}
            copies.note(
                trail, (said for said in request.memories if written.get(said.id) != said.source.node)
            )
            again = request.touches.keys() - written.keys()
            results.note_repeats(trail, (result for result in request.memories if result.id in again))
        elif request.action == "imported":
            _check_sources(trail, new)
        for memory in new:
            if not memory.text:
                trail.record(memory, "withheld")
                continue
            if rows.key_id(memory):
                if request.action == "created":
                    keys.take_over_pin(trail, memory)
                keys.supersede(trail, memory)
            waiting.append(
                trail.new_row(memory, request.action) | {"digest": _digest(trail, request, memory)}
            )
            if touch := request.touches.get(memory.id):
                results.outdate_earlier(trail, memory, touch)
                waiting[-1]["chain_id"] = results.chain_of(memory, touch)
            if memory.key or touch:  # The next may supersede or outdate it.
                trail.insert([waiting.pop()])
        trail.insert(waiting)
        _check_reminders(trail, new)
    first = next(iter(request.memories), None)
    if first and first.subject:  # Its standing has been worked out since.
        with database.read() as connection:
            first = next(
                (one.memory for one in rows.by_ids(connection, request.actor.tenant, [first.id])), first
            )
    return pb.PutMemoriesResponse(written=sum(bool(memory.text) for memory in new), first=first)


def replace(
    database: Database, actor: pb.Actor, request: pb.ReplaceMemoryRequest
) -> pb.ReplaceMemoryResponse:
    memory = request.memory
    with changing(database, actor) as trail:
        old = rows.visible(trail.connection, actor, memory.id)
        if (old.memory.version + 1, old.memory.superseded_by) != (memory.version, memory.superseded_by):
            # The call may have been made twice.
            return pb.ReplaceMemoryResponse(replaced=old.memory == memory)
        keys.check_pin(actor, old.memory)
        rights.check_change(actor, old.memory.owner, f"the memory {memory.id}")
        still_true = (old.memory.text, old.memory.visibility) == (memory.text, memory.visibility)
        (withdrawal.retire if still_true else withdrawal.unquote)(trail, old)
        if rows.key_id(memory) not in (None, rows.key_id(old.memory)):
            keys.supersede(trail, memory)
        trail.rewrite(memory, "updated")
        if rows.chain_id(memory) != rows.chain_id(old.memory):
            withdrawal.close_gaps(trail, [old.memory])
        for version in (old.memory, memory):
            trail.note_fact(version)
        if not memory.derived_from:
            own = memory_sources.delete().filter_by(tenant=actor.tenant, memory_id=memory.id)
            trail.connection.execute(own)
        if not still_true or (old.memory.expires_at_ms, old.memory.time_ms) != (
            memory.expires_at_ms,
            memory.time_ms,
        ):
            withdrawal.remove_derived(trail, [memory.id])
            rows.set_tries(
                trail.connection, actor.tenant, [memory.id], 0 if rows.is_source(memory) else rows.LEARNED
            )
        _check_reminders(trail, [memory])
    return pb.ReplaceMemoryResponse(replaced=True)


def _check_sources(trail: Trail, imported: Sequence[Memory]) -> None:
    """A derived memory can outdate its sources, so it may name only those that its importer could change."""
    scopes = {source_id: memory.scope for memory in imported for source_id in memory.derived_from}
    for source in (stored.memory for stored in rows.by_ids(trail.connection, trail.actor.tenant, scopes)):
        is_locked = source.pinned_for and not trail.actor.admin
        if source.scope != scopes[source.id] or is_locked or not rights.may_change(trail.actor, source.owner):
            raise InvalidRequest(
                f"'derived_from' names {source.id}, which is in another scope, or not this key's to change",
                param="derived_from",
            )


def _check_reminders(trail: Trail, written: Sequence[Memory]) -> None:
    """Every gateway holds them all, and tries them on every call."""
    for scope in {memory.scope for memory in written if memory.HasField("trigger")}:
        held = rows.select(
            trail.connection,
            trail.actor.tenant,
            memories.c.pinned,
            memories.c.scope_id == names.hashed(scope),
        )
        if sum(stored.memory.HasField("trigger") for stored in held) > _MOST_REMINDERS:
            raise InvalidRequest(
                f"A scope can have at most {_MOST_REMINDERS} memories with a 'trigger'", param="trigger"
            )


def count_uses(database: Database, tenant: str, ids: list[str]) -> None:
    used = memories.update().filter_by(tenant=tenant).where(memories.c.id.in_(ids))
    with database.write(tenant, keys=["memories"]) as connection:
        connection.execute(used.values(uses=memories.c.uses + 1, used_ms=now_ms()))


def _renew(trail: Trail, request: pb.PutMemoriesRequest) -> None:
    """What the same owner says again is the latest word once more."""
    for again in (each for each in request.memories if each.id in request.said_now):
        for old in rows.select(trail.connection, trail.actor.tenant, memories.c.id == again.id):
            is_own = (old.memory.owner, old.memory.version) == (again.owner, 1)
            if is_own and old.memory.source.node != again.source.node:
                copies.note(trail, [old.memory])
                withdrawal.retire(trail, old)
                trail.rewrite(again, request.action)
                derived = rows.derived_from(trail.connection, trail.actor.tenant, [again.id])
                if facts := [stored for stored in derived if stored.memory.kind == "fact"]:
                    withdrawal.remove(trail, facts, "erased")
                    rows.set_tries(trail.connection, trail.actor.tenant, [again.id], 0)
    # An outdated result holds again, if the call gives it again.
    latest = {memory.id: memory for memory in request.memories if memory.id in request.touches}
    ids = [memory_id for memory_id in latest if request.touches[memory_id].is_latest]
    for old in rows.by_ids(trail.connection, trail.actor.tenant, ids):
        again, touch = latest[old.memory.id], request.touches[old.memory.id]
        if old.memory.outdated_by and old.memory.version == 1 and old.memory.source.node != again.source.node:
            copies.note(trail, [old.memory])
            withdrawal.retire(trail, old)
            trail.rewrite(again, request.action)
            results.outdate_earlier(trail, again, touch)
            results.set_chain(trail, again, results.chain_of(again, touch))


def _untaken(trail: Trail, request: pb.PutMemoriesRequest) -> list[Memory]:
    def holders(table: sa.Table, column: str, *conditions: Any) -> dict[str, bytes]:
        # Without `seq`, SQLite reads the tenant's whole index by time, because that has all the columns.
        found = (
            sa.select(table.c[column], table.c.scope_id, table.c.seq)
            .filter_by(tenant=trail.actor.tenant)
            .where(*conditions)
        )
        return {
            memory_id: scope_id
            for some in batches([each.id for each in request.memories])
            for memory_id, scope_id, _ in trail.connection.execute(found.where(table.c[column].in_(some)))
        }

    taken = holders(memories, "id")
    # An export that is imported under another scope is a copy.
    if moved := [
        each for each in request.memories if each.id in taken and taken[each.id] != names.hashed(each.scope)
    ]:
        for each in moved:
            each.id = names.derived_id(each.scope, each.id)
            each.superseded_by = each.superseded_by and names.derived_id(each.scope, each.superseded_by)
            for ids in (each.derived_from, each.conflicts_with, each.outdated_by):
                ids[:] = [names.derived_id(each.scope, other) for other in ids]
        taken = holders(memories, "id")
    if request.action == "captured":  # The conversation goes on holding what is not to be remembered.
        taken |= holders(memory_events, "memory_id", memory_events.c.action.in_(("deleted", "withheld")))
    # A profile's id follows from its scope, and it is made anew there.
    taken |= {each.id: b"" for each in moved if each.kind == "profile"}
    first: dict[str, Memory] = {}
    for each in request.memories:
        first.setdefault(each.id, each)
    return [each for each in first.values() if each.id not in taken]


def _digest(trail: Trail, request: pb.PutMemoriesRequest, memory: Memory) -> str | None:
    if memory.id not in request.digests and memory.source.reference:
        with suppress(NotFound):
            return originals.resolve(
                trail.connection, trail.actor.tenant, memory.source.reference.removeprefix(SCHEME)
            )
    return request.digests.get(memory.id)
