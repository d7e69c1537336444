"""What dense search embeds, and when."""

import time
from contextlib import closing

import numpy as np
import pytest

from agentmem_retriever.semantic.batcher import Batcher, Urgency
from agentmem_retriever.semantic.dense import Dense
from agentmem_retriever.vectors.embedded import EmbeddedVectors
from tests.waiting import until

TEXTS = [f"Passage {number}" for number in range(200)]


class Embedder:
    """A text's vector points along the axis of its number."""

    name, dimensions, batch_size = "scripted", 256, 8

    def __init__(self):
        self.embedded = []

    def passages(self, texts):
        self.embedded += texts
        return np.eye(self.dimensions, dtype=np.float32)[[int(text.split()[-1]) for text in texts]]

    passages_in_background = passages


@pytest.fixture
def dense(tmp_path):
    with (
        closing(EmbeddedVectors(tmp_path)) as store,
        closing(Batcher()) as batcher,
        closing(Batcher()) as behind,
    ):
        yield Dense(Embedder(), store, batcher, behind)


def nearest(dense, corpus, number, deadline=None):
    similarity = dense.search(
        corpus, np.eye(256, dtype=np.float32)[number], np.zeros(len(corpus.texts)), deadline
    )
    return None if np.isnan(similarity).all() else corpus.texts[np.nanargmax(similarity)]


def test_equal_text_is_embedded_once_for_each_tenant_until_something_is_deleted(dense):
    embedded = dense.embedder.embedded
    assert nearest(dense, dense.corpus("acme", "a", TEXTS[:150]), 7) == "Passage 7"
    assert nearest(dense, dense.corpus("acme", "b", TEXTS[100:]), 120) == "Passage 120"
    assert sorted(embedded) == sorted(TEXTS)
    nearest(dense, dense.corpus("rival", "a", TEXTS[:10]), 0)
    dense.forget("acme", "a")
    nearest(dense, dense.corpus("acme", "c", TEXTS[:5]), 0)
    assert len(embedded) == 215


def test_what_a_request_has_no_time_for_is_embedded_behind_it(dense):
    corpus = dense.corpus("acme", "a", TEXTS, is_kept=True)
    assert (nearest(dense, corpus, 7, time.monotonic()), dense.embedder.embedded) == (None, [])
    dense.complete_later(corpus)
    until(lambda: corpus.is_stored)
    assert nearest(dense, corpus, 7, time.monotonic()) == "Passage 7"


def test_stored_vectors_serve_a_later_process_and_lost_ones_are_made_again(dense):
    dense.complete(dense.corpus("acme", "a", TEXTS, is_kept=True), Urgency.awaited)
    dense.forget("acme", "another")
    dense.embedder.embedded.clear()
    dense.complete(corpus := dense.corpus("acme", "a", TEXTS, is_kept=True), Urgency.awaited)
    assert (nearest(dense, corpus, 7), dense.embedder.embedded) == ("Passage 7", [])
    dense.store.forget("acme", "a")
    assert nearest(dense, corpus, 9) == "Passage 9"


def test_a_passage_that_is_larger_than_a_batch_is_embedded_too(dense):
    texts = ["数据" * 400 + " 1", "Passage 2"]
    assert nearest(dense, dense.corpus("acme", "a", texts), 1) == texts[0]
