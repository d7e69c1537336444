"""Which facts hold. Those with one subject and relation form a chain, and code alone orders it."""

from collections.abc import Collection, Sequence

from agentmem_kv import memories as names
from agentmem_kv.v1.memory_pb2 import Memory
from agentmem_segment_store.memory import rows, withdrawal
from agentmem_segment_store.memory.rows import Stored, Trail
from agentmem_segment_store.schema import memories

# What a person saved counts as this sure. Below the second, a fact only ever conflicts.
_SAVED_CONFIDENCE = 0.9
_LEAST_TO_SUPERSEDE = 0.6
_LISTED_CONFLICTS = 8


def settle(trail: Trail) -> set[str]:
    """Works out each changed chain anew. Returns the scopes whose facts have changed."""
    for chain_id in sorted(trail.unsettled_chains):
        chain = rows.select(trail.connection, trail.actor.tenant, memories.c.chain_id == chain_id)
        chain = [stored for stored in chain if names.is_statement(stored.memory)]
        chain.sort(key=lambda stored: (stored.memory.time_ms, stored.memory.id))
        for stored, judged in zip(chain, _judged([stored.memory for stored in chain]), strict=True):
            if judged != stored.memory:
                is_corrected = judged.outdated_by and not stored.memory.outdated_by
                (withdrawal.unquote if is_corrected else withdrawal.retire)(trail, stored)
                ends = judged.superseded_by and not stored.memory.superseded_by
                trail.rewrite(judged, "superseded" if ends else "revised")
                trail.unsettled_sources.update(judged.derived_from)
    for source in rows.by_ids(trail.connection, trail.actor.tenant, trail.unsettled_sources):
        _mark_source(trail, source)
    return trail.scopes_with_new_facts


def _judged(chain: Sequence[Memory]) -> list[Memory]:
    """Copies of the facts, oldest first, each with its standing."""
    judged, standing = [Memory.FromString(fact.SerializeToString()) for fact in chain], list[Memory]()
    for fact in judged:
        for field in ("superseded_by", "valid_to_ms", "conflicts_with", "outdated_by"):
            fact.ClearField(field)
        for earlier in standing:
            if _supersedes(fact, earlier):
                earlier.superseded_by, earlier.valid_to_ms = fact.id, fact.time_ms
        standing = [*(earlier for earlier in standing if not earlier.superseded_by), fact]
    values, correctors = {_value(fact) for fact in standing}, dict[str, str]()
    by_id = {fact.id: fact for fact in judged}
    for fact in reversed(judged):
        if later := by_id.get(fact.superseded_by):
            correctors[fact.id] = later.id if _value(later) != _value(fact) else correctors.get(later.id, "")
            if _value(fact) not in values:
                fact.outdated_by.append(correctors[fact.id])
    single = [fact for fact in standing if not fact.several]
    for fact in standing:
        rivals = [
            other.id for other in (single if fact.several else standing) if _value(other) != _value(fact)
        ]
        fact.conflicts_with.extend(rivals[-_LISTED_CONFLICTS:])
    return judged


def _supersedes(later: Memory, earlier: Memory) -> bool:
    if earlier.pinned_for or earlier.HasField("trigger"):
        return False
    is_as_sure = _confidence(later) >= _confidence(earlier)
    if _value(later) == _value(earlier):
        return is_as_sure
    is_clear = later.time_ms > earlier.time_ms and _confidence(later) >= _LEAST_TO_SUPERSEDE
    return is_clear and is_as_sure and not (later.several or earlier.several)


def _confidence(fact: Memory) -> float:
    return min(fact.confidence, _SAVED_CONFIDENCE) if fact.HasField("confidence") else _SAVED_CONFIDENCE


def _value(fact: Memory) -> str:
    return names.plainly(fact.value)


def _mark_source(trail: Trail, source: Stored) -> None:
    """An episode is outdated by what has corrected its facts, and so is its summary."""
    derived = rows.derived_from(trail.connection, trail.actor.tenant, [source.memory.id])
    stated = [stored.memory for stored in derived if stored.memory.kind == "fact"]
    before = set(source.memory.outdated_by)
    after = {later for fact in stated for later in fact.outdated_by} - {fact.id for fact in stated}
    if before != after and not names.is_tool_result(source.memory):
        mark_outdated(trail, source, after)
        for summary in (stored for stored in derived if stored.memory.kind == "summary"):
            mark_outdated(trail, summary, {*summary.memory.outdated_by} - before | after)


def mark_outdated(trail: Trail, stored: Stored, by_ids: Collection[str]) -> None:
    """Prompts that quote it keep it, since it is still a true record of its time."""
    withdrawal.retire(trail, stored)
    stored.memory.outdated_by[:] = sorted(by_ids)
    trail.rewrite(stored.memory, "outdated" if by_ids else "revised")
