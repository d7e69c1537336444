"""A memory that a search has found."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from agentmem_kv.v1.memory_pb2 import Memory
from agentmem_retriever.memory import vectors
from agentmem_retriever.memory.scope import Scope
from agentmem_retriever.search.postings import Floats
from agentmem_retriever.semantic.fusion import UNRELATED


@dataclass(frozen=True)
class Hit:
    memory: Memory
    revision: str
    score: float
    # For each of the memory's units.
    unit_score: Floats
    # For a turn's final answer: its prompt, which is shown before it.
    prompt: "Hit | None" = None


@dataclass(frozen=True)
class Hits:
    """Makes the hit for a row."""

    scope: Scope
    unit_score: Floats
    passages: Mapping[int, list[tuple[int, float]]]
    best_cosine: float

    def __call__(self, row: int, score: float) -> Hit:
        revision, first_unit = self.scope.read(row), self.scope.first_unit
        unit_score = self.unit_score[first_unit[row] : first_unit[row + 1]].copy()
        if len(unit_score) > 1 and row in self.passages and self.best_cosine > UNRELATED:
            cosines, leads = dict(self.passages[row]), np.zeros(len(unit_score))
            for number, (unit, _) in enumerate(vectors.embedded_units(revision.memory)):
                lead = max(cosines.get(number, 0) - UNRELATED, 0)
                leads[unit] = max(leads[unit], lead / (self.best_cosine - UNRELATED))
            unit_score += leads
        return Hit(revision.memory, revision.name, score, unit_score)
