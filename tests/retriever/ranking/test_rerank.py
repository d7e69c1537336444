"""What a reranker's verdicts do to a view, and what happens when the verdicts are late."""

import threading
from contextlib import closing

import numpy as np
import pytest

from agentmem_kv.settings import Settings
from agentmem_retriever.semantic.rerank import Rerank
from agentmem_retriever.semantic.stages import Stages
from tests.retriever.reading import FAST, servicer, view, view_from
from tests.samples import WORDS, prose

QUESTION = "Where is the spare key?"
# The paragraphs match the question's words equally, and a view has room for only a few of them.
PLACES = [f"The spare key is in box {number}, under the {word}." for number, word in enumerate(WORDS[:20])]
TEXT = "\n\n".join(f"{place}\n\n{prose(2, number)}" for number, place in enumerate(PLACES))
BUDGET = 150


class ScriptedReranker:
    """Prefers the passages that hold `favourite`. It answers only while `running` is set."""

    batch_size = 8

    def __init__(self, favourite):
        self.favourite, self.asked, self.running = favourite, threading.Event(), threading.Event()
        self.running.set()

    def can_read(self, text):
        return True

    def logits(self, pairs):
        self.asked.set()
        self.running.wait()
        return np.array([8.0 if self.favourite in passage else -8.0 for _, passage in pairs], np.float32)


def reranked_view(reranker, **settings):
    with closing(Stages(FAST)) as stages:
        stages.rerank = Rerank(reranker, stages.batcher, max_candidates=32)
        try:
            return view_from(servicer(TEXT, stages, Settings(**settings)), QUESTION, BUDGET)
        finally:
            reranker.running.set()


@pytest.mark.parametrize("fusion", ["blend", "rrf"])
def test_the_passage_that_the_reranker_prefers_is_shown(fusion):
    left_out = [place for place in PLACES if place not in view(TEXT, QUESTION, BUDGET)]
    for favourite in left_out[:2]:
        assert favourite in reranked_view(ScriptedReranker(favourite), profile="thorough", fusion=fusion)
    assert len(left_out) > 10


def test_each_verdict_belongs_to_its_own_passage_although_batches_are_sorted_by_length():
    passages = ["x" * (40 - number) + f" {number:02}" for number in range(20)]
    with closing(Stages(FAST)) as stages:
        verdicts = Rerank(ScriptedReranker(" 13"), stages.batcher, 32).judge("q", passages, None)
    assert verdicts == {number: 8.0 if number == 13 else -8.0 for number in range(20)}


@pytest.mark.timeout(60)
def test_at_the_deadline_the_view_is_written_without_the_reranker():
    stuck = ScriptedReranker(PLACES[-1])
    stuck.running.clear()
    assert reranked_view(stuck, profile="auto", deadline_ms=2000) == view(TEXT, QUESTION, BUDGET)
    assert stuck.asked.is_set()
