"""Fusing the streams, and choosing the hits."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from agentmem_kv.internal.v1.memory_store_pb2 import Use
from agentmem_kv.v1.memory_pb2 import Memory
from agentmem_retriever.memory import graph, lexical
from agentmem_retriever.memory.scope import Scope
from agentmem_retriever.memory.vectors import Near
from agentmem_retriever.search.index import Flags, Floats

_DENSE_WEIGHT = 1.5
_GRAPH_WEIGHT = 0.2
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


def rank(scope: Scope, sought: Sought, allowed: Flags, near: list[Near]) -> list[Hit]:
    """Each stream's best memory gets that stream's weight."""
    if not allowed.any():
        return []
    score, unit_score, convincing = (
        np.zeros(len(allowed)),
        np.zeros(len(scope.row_of_unit)),
        np.zeros_like(allowed),
    )
    if "lexical" in sought.streams:
        matches = lexical.match(scope, sought.question, allowed)
        score, unit_score, convincing = (
            _scaled(matches.score),
            _scaled(matches.unit_score),
            matches.convincing,
        )
    if "graph" in sought.streams:
        parts = [(each.mentions, start) for each, start in zip(scope.segments, scope.starts, strict=True)]
        reached = _GRAPH_WEIGHT * _scaled(graph.walk(parts, sought.question, allowed[scope.row_of_unit]))
        unit_score += reached
        score += (linked := np.maximum.reduceat(reached, scope.first_unit[:-1]))
        convincing |= linked > _GRAPH_WEIGHT / 2
    if near := [each for each in near if each.entry.body and _is_in(scope, each, allowed)]:
        similarity = np.zeros(len(unit_score))
        for each in near:
            similarity[scope.first_unit[each.entry.row] + each.unit] = each.similarity
        nearest = np.maximum.reduceat(similarity, scope.first_unit[:-1])
        lead = _scaled(np.maximum(nearest - _UNRELATED, 0))
        score += _DENSE_WEIGHT * lead * ((score > 0) | (nearest >= _ALIKE))
        unit_score += _DENSE_WEIGHT * _scaled(np.maximum(similarity - _UNRELATED, 0))
        convincing |= nearest >= _CONVINCING
    # An earlier question matches a new one best of all, and answers nothing.
    score[scope.rows["only_asks"]] *= 0 if sought.unasked else _QUESTION_SHARE
    chosen = (
        _unasked(scope, score * convincing, sought.count)
        if sought.unasked
        else _spread(scope, score, sought.count, sought.per_session)
    )
    return [
        Hit(
            entry.read(), entry.revision, value, unit_score[scope.first_unit[row] : scope.first_unit[row + 1]]
        )
        for row, value in chosen
        for entry in [scope.entries[row]]
    ]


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
    """The best rows, with their scores. Of equals, the later goes first."""
    rows, wanted = np.flatnonzero(score), 4 * count
    while True:
        floor = np.partition(score[rows], -wanted)[-wanted] if wanted < len(rows) else 0
        best = rows[score[rows] >= floor]
        best = best[np.lexsort((-best, -scope.rows["time_ms"][best], -score[best].round(9)))]
        seen, found = Counter[int](), []
        for row, session in zip(best.tolist(), scope.session_of_row[best].tolist(), strict=True):
            if seen[session] < (per_session or len(_REPEAT_SHARES)):
                found.append((row, float(score[row]) * _REPEAT_SHARES[: seen[session] + 1][-1]))
            seen[session] += 1
            if len(seen) == count:
                break
        if len(seen) == count or not floor:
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

    return sorted(map(weighed, hits), key=lambda each: -each.score)
