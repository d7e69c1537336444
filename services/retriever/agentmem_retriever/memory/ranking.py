"""Fusing the streams, and choosing the hits."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from agentmem_kv import memories
from agentmem_kv.internal.v1.memory_store_pb2 import Use
from agentmem_kv.v1.memory_pb2 import Memory
from agentmem_retriever.memory import graph, lexical, rivals
from agentmem_retriever.memory.scope import Scope
from agentmem_retriever.memory.vectors import Near
from agentmem_retriever.search.postings import Flags, Floats

_OUTDATED_SHARE = 0.5
# So many of the best rows, down to this share of the best score, are searched for disagreements.
_COMPARED, _COMPARED_SHARE = 20, 0.4
# Cosines: of unrelated texts, of texts that are alike, and of those that are about the same.
_UNRELATED, _ALIKE, _CONVINCING = 0.15, 0.25, 0.45
# What each further hit of one session keeps of its score. By default there is no fourth.
_REPEAT_SHARES = (1.0, 0.7, 0.5)
_UNASKED_SHARE = 0.3
_QUESTION_SHARE = 0.4
_HALF_LIFE_MS = 30 * 86_400_000
_FADED_SHARE = 0.5
_USE_LIFT = 0.1


@dataclass(frozen=True)
class Hit:
    memory: Memory
    revision: str
    score: float
    # For each of the memory's units.
    unit_score: Floats


@dataclass(frozen=True)
class Sought:
    question: str
    streams: Collection[str]
    count: int
    unasked: bool
    # 0 for the default.
    per_session: int
    always_hops: bool


def rank(scope: Scope, sought: Sought, allowed: Flags, near: list[Near]) -> list[Hit]:
    """The lexical and the dense stream count alike: each one's best memory gets 1."""
    if not allowed.any():
        return []
    matches = lexical.match(scope, sought.question if "lexical" in sought.streams else "", allowed)
    score, unit_score, convincing = _scaled(matches.score), _scaled(matches.unit_score), matches.convincing
    if near := [each for each in near if each.entry.body and _is_in(scope, each, allowed)]:
        similarity = np.zeros(len(unit_score))
        for each in near:
            similarity[scope.first_unit[each.entry.row] + each.unit] = each.similarity
        nearest = np.maximum.reduceat(similarity, scope.first_unit[:-1])
        lead = _scaled(np.maximum(nearest - _UNRELATED, 0))
        score += lead * ((score > 0) | (nearest >= _ALIKE))
        unit_score += _scaled(np.maximum(similarity - _UNRELATED, 0))
        convincing |= nearest >= _CONVINCING
    # An earlier question matches a new one best of all, and answers nothing.
    score[scope.rows["only_asks"]] *= 0 if sought.unasked else _QUESTION_SHARE
    # An outdated result is not worth a prompt's room. Its file or its call has the truth.
    score[scope.rows["outdated"]] *= _OUTDATED_SHARE
    score[scope.rows["outdated"] & scope.rows["is_result"]] *= not sought.unasked
    if sought.unasked:  # A summary would take the room of episodes that say more.
        allowed = allowed & (scope.rows["kind"] != memories.KINDS.index("summary"))
        score *= allowed
    groups = _rival_groups(scope, sought.question, score, matches)
    for group in groups:
        score[group] = score[group].max()
    if "graph" in sought.streams:
        reached = graph.walk(scope, sought.question, score, allowed, always=sought.always_hops)
        for row, value in reached.items():
            convincing[row] |= convincing[score.argmax()]
            score[row] = max(score[row], value)
    chosen = (
        _unasked(scope, score * convincing, sought.count)
        if sought.unasked
        else _spread(scope, score, sought.count, sought.per_session)
    )
    hits = {row: _hit(scope, row, value, unit_score) for row, value in chosen}
    return _with_related(scope, hits, groups, allowed, unit_score)[: sought.count]


def _rival_groups(scope: Scope, question: str, score: Floats, matches: lexical.Matches) -> list[list[int]]:
    """Only rows that have the same words of the question as another are read."""
    compared = _best(scope, score, _COMPARED, _COMPARED_SHARE)[:_COMPARED]
    alike = Counter(words := matches.words[compared].tolist())
    return rivals.find(
        scope, question, [row for row, held in zip(compared, words, strict=True) if alike[held] > 1]
    )


def _with_related(
    scope: Scope, hits: Mapping[int, Hit], groups: list[list[int]], allowed: Flags, unit_score: Floats
) -> list[Hit]:
    """Marks the rivals among the hits, and adds what conflicts with a hit or outdates it."""
    for group in ([row for row in group if row in hits] for group in groups):
        for row in group:
            hits[row].memory.conflicts_with.extend(hits[other].memory.id for other in group if other != row)
    later = [
        _hit(scope, entry.row, hit.score, unit_score)
        for hit in hits.values()
        for memory_id in (*hit.memory.outdated_by, *hit.memory.conflicts_with)
        if (entry := scope.by_id.get(memory_id)) and allowed[entry.row] and entry.row not in hits
    ]
    return _together([*hits.values(), *later])


def named(scope: Scope, ids: Iterable[str], allowed: Flags) -> list[Hit]:
    rows = (scope.by_id[memory_id].row for memory_id in ids if memory_id in scope.by_id)
    unit_score = np.zeros(len(scope.row_of_unit))
    return [_hit(scope, row, 1.0, unit_score) for row in rows if allowed[row]]


def _hit(scope: Scope, row: int, score: float, unit_score: Floats) -> Hit:
    entry = scope.entries[row]
    return Hit(
        entry.read(), entry.revision, score, unit_score[scope.first_unit[row] : scope.first_unit[row + 1]]
    )


def _together(hits: list[Hit]) -> list[Hit]:
    """Each hit with those that disagree with it or outdate it: the newest first, all at one score."""
    left, ordered = {hit.memory.id: hit for hit in hits}, []
    for hit in hits:
        ids = dict.fromkeys([hit.memory.id, *hit.memory.outdated_by, *hit.memory.conflicts_with])
        group = [left.pop(memory_id) for memory_id in ids if memory_id in left]
        group.sort(key=lambda one: (one.memory.time_ms, memories.seq_of(one.revision)), reverse=True)
        ordered += [replace(one, score=hit.score) for one in group]
    return ordered


def _best(scope: Scope, score: Floats, count: int, least_share: float = 0) -> list[int]:
    """With all that equal the last. Of equals, the later goes first."""
    top = score.max()
    # Most rows match some word, and few come near the best.
    if len(rows := np.flatnonzero(score > max(least_share, 0.5) * top)) < count:
        rows = np.flatnonzero(score > least_share * top)
    floor = np.partition(score[rows], -count)[-count] if count < len(rows) else 0
    best = rows[score[rows] >= floor]
    ordered: list[int] = best[
        np.lexsort((-best, -scope.rows["time_ms"][best], -score[best].round(9)))
    ].tolist()
    return ordered


def _unasked(scope: Scope, score: Floats, count: int) -> list[tuple[int, float]]:
    """The best of what was saved on purpose goes first, since captured episodes soon outnumber it."""
    saved = score * ~scope.rows["captured"]
    first, rest = (
        _spread(scope, each * (each >= _UNASKED_SHARE * each.max()), number)
        for each, number in ((saved, max(1, count // 3)), (score, count))
    )
    return list((dict(first) | dict(rest)).items())[:count]


def _is_in(scope: Scope, near: Near, allowed: Flags) -> bool:
    """The scope may have been read anew since its vectors were searched."""
    row = near.entry.row
    return row < len(allowed) and scope.entries[row] is near.entry and bool(allowed[row])


def _scaled(score: Floats) -> Floats:
    return score / best if (best := score.max()) > 0 else score


def _spread(scope: Scope, score: Floats, count: int, per_session: int = 0) -> list[tuple[int, float]]:
    """The best rows, with their scores."""
    wanted = 4 * count
    while True:
        best = _best(scope, score, wanted)
        seen, found = Counter[int](), []
        for row, session in zip(best, scope.session_of_row[best].tolist(), strict=True):
            if seen[session] < (per_session or len(_REPEAT_SHARES)):
                found.append((row, float(score[row]) * _REPEAT_SHARES[: seen[session] + 1][-1]))
            seen[session] += 1
            if len(seen) == count:
                break
        if len(seen) == count or len(best) < wanted:
            return sorted(found, key=lambda each: -round(each[1], 9))[:count]
        wanted *= 8


def with_recency(hits: list[Hit], uses: Mapping[str, Use], now_ms: int) -> list[Hit]:
    """A memory fades towards half its score from its time or its last use. Each use lifts it a little."""

    def weighed(hit: Hit) -> Hit:
        use = uses.get(hit.memory.id) or Use()
        idle_ms = max(0, now_ms - max(hit.memory.time_ms, use.last_ms))
        freshness = _FADED_SHARE + (1 - _FADED_SHARE) * 0.5 ** (idle_ms / _HALF_LIFE_MS)
        score = hit.score * freshness * (1 + _USE_LIFT * math.log1p(use.times))
        return Hit(hit.memory, hit.revision, score, hit.unit_score)

    return _together(sorted(map(weighed, hits), key=lambda each: -each.score))
