"""Fusing the streams, and choosing the hits."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from agentmem_kv import memories
from agentmem_kv.internal.v1.memory_store_pb2 import Use
from agentmem_retriever.memory import graph, lexical, rivals, turns, vectors
from agentmem_retriever.memory.hits import Hit, Hits
from agentmem_retriever.memory.rows import Role
from agentmem_retriever.memory.scope import Scope
from agentmem_retriever.search.postings import Flags, Floats
from agentmem_retriever.semantic.fusion import nearness, scaled
from agentmem_retriever.vectors.store import Hit as Near

_DENSE_WEIGHT = 1.5
_OUTDATED_SHARE = 0.5
# So many of the best rows, down to this share of the best score, are searched for disagreements.
_COMPARED, _COMPARED_SHARE = 20, 0.4
# The cosine from which a saved memory is shown unasked.
_CONVINCING = 0.45
# What each further hit of one session keeps of its score. By default there is no fourth.
_REPEAT_SHARES = (1.0, 0.7, 0.5)
_UNASKED_SHARE = 0.3
_QUESTION_SHARE = 0.4
_HALF_LIFE_MS = 30 * 86_400_000
_FADED_SHARE = 0.5
_USE_LIFT = 0.1


@dataclass(frozen=True)
class Sought:
    question: str
    streams: Collection[str]
    count: int
    unasked: bool
    # 0 for the default.
    per_session: int
    always_hops: bool
    # Whether the hits are for a prompt. A message then comes as its whole turn.
    in_turns: bool


def rank(
    scope: Scope, sought: Sought, allowed: Flags, shown: Flags, near: Callable[[], Sequence[Near]]
) -> list[Hit]:
    """The lexical stream's best memory gets 1, and the dense stream's `_DENSE_WEIGHT`.

    What the prompt has `shown` is no hit. But a prompt that is asked again leads to its earlier answer.
    `near` waits for the dense stream, which runs meanwhile.
    """
    roles = scope.rows["role"]
    if sought.unasked:
        # The agent can read a file as it now is. A summary would take the room of turns that say more.
        is_stale = (roles == Role.file) | (scope.rows["outdated"] & (roles == Role.result))
        is_summary = scope.rows["kind"] == memories.KINDS.index("summary")
        allowed = allowed & ~(is_stale | is_summary | (roles == Role.remark))
    readable, allowed = allowed & ~shown, allowed & (~shown | (roles == Role.prompt))
    if not allowed.any():
        return []
    matches = lexical.match(scope, sought.question if "lexical" in sought.streams else "", allowed)
    nearest, passages = vectors.similarities(scope, near())
    nearest *= allowed
    score = scaled(matches.score) + _DENSE_WEIGHT * nearness(nearest, matches.score > 0)
    hit = Hits(scope, scaled(matches.unit_score), passages, nearest.max())
    if not sought.in_turns:  # An earlier question matches a new one best of all, and answers nothing.
        score[scope.rows["only_asks"]] *= _QUESTION_SHARE
    score[scope.rows["outdated"]] *= _OUTDATED_SHARE
    groups = _rival_groups(scope, sought.question, score, matches)
    for group in groups:
        score[group] = score[group].max()
    convincing = matches.convincing | (nearest >= _CONVINCING)
    if "graph" in sought.streams:
        # A message that is shown unasked must bear on the question itself.
        linked = allowed & (roles == Role.none) if sought.unasked else allowed
        is_sure = convincing[(own := score * linked).argmax()]
        for row, value in graph.walk(scope, sought.question, own, linked, always=sought.always_hops).items():
            convincing[row] |= is_sure
            score[row] = max(score[row], value)
    if sought.unasked:
        saved = _saved(scope, score * convincing * (roles == Role.none), sought.count)
        candidates = dict(_spread(scope, score * (roles != Role.none), sought.count, sought.count))
        said = turns.unasked(scope, candidates, readable, hit, turns.Evidence(scope, matches, nearest))
        first, rest = saved[: (share := max(1, sought.count // 3))], saved[share:]
        hits = {row: hit(row, value) for row, value in first} | said
        hits |= {row: hit(row, value) for row, value in rest}
    else:
        chosen = dict(_spread(scope, score, sought.count, sought.per_session))
        if sought.in_turns:
            hits = turns.asked(scope, chosen, readable, hit)
        else:
            hits = {row: hit(row, value) for row, value in chosen.items() if readable[row]}
    return _with_related(scope, hits, groups, readable, hit)[: sought.count]


def _rival_groups(scope: Scope, question: str, score: Floats, matches: lexical.Matches) -> list[list[int]]:
    """Only rows that have the same words of the question as another are read."""
    compared = _best(scope, score, _COMPARED, _COMPARED_SHARE)[:_COMPARED]
    alike = Counter(words := matches.words[compared].tolist())
    return rivals.find(
        scope, question, [row for row, held in zip(compared, words, strict=True) if alike[held] > 1]
    )


def _with_related(
    scope: Scope, hits: Mapping[int, Hit], groups: list[list[int]], allowed: Flags, hit: Hits
) -> list[Hit]:
    """Marks the rivals among the hits, and adds what conflicts with a hit or outdates it."""
    for group in ([row for row in group if row in hits] for group in groups):
        for row in group:
            hits[row].memory.conflicts_with.extend(hits[other].memory.id for other in group if other != row)
    later = [
        hit(row, each.score)
        for each in hits.values()
        for row in scope.rows_of((*each.memory.outdated_by, *each.memory.conflicts_with))
        if allowed[row] and row not in hits
    ]
    return _together([*hits.values(), *later])


def named(scope: Scope, ids: Iterable[str], allowed: Flags) -> list[Hit]:
    hit = Hits(scope, np.zeros(len(scope.row_of_unit)), {}, 0)
    return [hit(row, 1.0) for row in scope.rows_of(ids) if allowed[row]]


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


def _saved(scope: Scope, score: Floats, count: int) -> list[tuple[int, float]]:
    """The best of what was saved on purpose goes first, since what is derived soon outnumbers it."""
    first = _spread(scope, _leading(score * ~scope.rows["captured"]), max(1, count // 3))
    return list((dict(first) | dict(_spread(scope, _leading(score), count))).items())[:count]


def _leading(score: Floats) -> Floats:
    leading: Floats = score * (score >= _UNASKED_SHARE * score.max())
    return leading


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
        return replace(hit, score=score)

    return _together(sorted(map(weighed, hits), key=lambda each: -each.score))
