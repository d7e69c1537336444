"""Which facts hold. Those with one subject and relation form a chain, and code alone orders it."""

from collections import defaultdict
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
                withdrawal.remove_derived(trail, [judged.id])  # A profile may state it.
    for source in rows.by_ids(trail.connection, trail.actor.tenant, trail.unsettled_sources):
        _mark_source(trail, source)
    return trail.scopes_with_new_facts


def _judged(chain: Sequence[Memory]) -> list[Memory]:
    """Copies of the facts, oldest first, each with its standing."""
    judged = [Memory.FromString(fact.SerializeToString()) for fact in chain]
    values = {fact.id: names.plainly(fact.value) for fact in judged}
    by_id = {fact.id: fact for fact in judged}
    # What may still stand: by its value, and by its time if it allows no other value.
    equals, singles = defaultdict[str, list[Memory]](list), defaultdict[int, list[Memory]](list)
    for fact in judged:
        for field in ("superseded_by", "valid_to_ms", "conflicts_with", "outdated_by"):
            fact.ClearField(field)
        equals[values[fact.id]] = [*_left_by(fact, equals[values[fact.id]]), fact]
        if not fact.several:
            is_clear = _confidence(fact) >= _LEAST_TO_SUPERSEDE
            for time_ms in [time_ms for time_ms in singles if is_clear and time_ms < fact.time_ms]:
                if left := _left_by(fact, singles.pop(time_ms)):
                    singles[time_ms] = left
            singles[fact.time_ms].append(fact)
    standing = [fact for fact in judged if not fact.superseded_by]
    held, correctors = {values[fact.id] for fact in standing}, dict[str, str]()
    for fact in reversed(judged):
        if later := by_id.get(fact.superseded_by):
            correctors[fact.id] = (
                later.id if values[later.id] != values[fact.id] else correctors.get(later.id, "")
            )
            if values[fact.id] not in held:
                fact.outdated_by.append(correctors[fact.id])
    single = [fact for fact in standing if not fact.several]
    for fact in standing:
        latest = (single if fact.several else standing)[-_LISTED_CONFLICTS:]
        fact.conflicts_with.extend(other.id for other in latest if values[other.id] != values[fact.id])
    return judged


def _left_by(later: Memory, earlier: Sequence[Memory]) -> list[Memory]:
    """Supersedes those that are no surer, and returns the others that stand."""
    for fact in earlier:
        is_fixed = fact.pinned_for or fact.HasField("trigger")
        if not (fact.superseded_by or is_fixed) and _confidence(later) >= _confidence(fact):
            fact.superseded_by, fact.valid_to_ms = later.id, later.time_ms
    return [fact for fact in earlier if not fact.superseded_by]


def _confidence(fact: Memory) -> float:
    return min(fact.confidence, _SAVED_CONFIDENCE) if fact.HasField("confidence") else _SAVED_CONFIDENCE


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
