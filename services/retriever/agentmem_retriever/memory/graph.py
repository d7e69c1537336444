"""The graph stream: names, files and identifiers are linked where a passage holds both."""

import re
import zlib
from collections.abc import Iterable, Sequence

import numpy as np

from agentmem_kv.text import encode
from agentmem_retriever.search.index import Flags, Floats
from agentmem_retriever.search.query import STOP_WORDS
from agentmem_retriever.telemetry import stage

_TOKEN = re.compile(r"\w+(?:[-./:]\w+)*")
_JOINED = re.compile(r"[^\W\d]\w*[./_:]\w|[a-z][A-Z]|[A-Za-z]-?\d")
_HOPS = 2
_HOP_SHARE = 0.5
# What is named in more passages than this links nothing.
_HUB_PASSAGES = 50


def _entities(text: str) -> set[str]:
    found = set()
    for token in _TOKEN.findall(text):
        is_name = token[0].isupper() and len(token) > 1
        if (
            is_name or (not token.isalpha() and _JOINED.search(token[:200])) or token[1:] != token[1:].lower()
        ) and (token.lower() not in STOP_WORDS):
            # A file is named with its folder, or without.
            found |= {token.lower(), token.lower().rpartition("/")[2]}
    return found


def _ids(entities: Iterable[str]) -> list[int]:
    return [zlib.crc32(encode(each)) for each in entities]


class Mentions:
    """Pairs of a passage and an entity in it."""

    def __init__(self, texts: Sequence[str]) -> None:
        found = [_ids(sorted(_entities(each))) for each in texts]
        self.entity = np.array([each for ids in found for each in ids], np.uint32)
        self.unit = np.repeat(np.arange(len(texts)), [len(each) for each in found])


@stage("graph")
def walk(parts: Sequence[tuple[Mentions, int]], question: str, allowed: Flags) -> Floats:
    """By unit: what reaches it from the question's entities. Each part comes with its first unit."""
    unit = np.concatenate([each.unit + start for each, start in parts])
    entity, unit = np.concatenate([each.entity for each, _ in parts])[allowed[unit]], unit[allowed[unit]]
    known, node, passages = np.unique(entity, return_inverse=True, return_counts=True)
    # People do not always capitalise a name when they ask.
    asked = _entities(question) | {each.lower() for each in _TOKEN.findall(question)}
    visited = np.isin(known, _ids(asked))
    charge, score = visited * np.log1p(allowed.sum() / passages), np.zeros(len(allowed))
    for _ in range(_HOPS + 1):
        reached = np.bincount(unit, charge[node], len(allowed)) * (score == 0)
        score += reached
        # A neighbour gets the mean charge of its passages, so one that is named everywhere gets little.
        charge = _HOP_SHARE * np.bincount(node, reached[unit], len(known)) / passages
        charge *= ~visited & (passages <= _HUB_PASSAGES)
        visited |= charge > 0
    return score
