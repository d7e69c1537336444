"""The order in which the models' thread takes its work."""

import threading
from contextlib import closing

import numpy as np
import pytest

from agentmem_retriever.semantic import batcher
from agentmem_retriever.semantic.batcher import Batcher, Urgency


@pytest.fixture
def worker():
    with closing(Batcher()) as running:
        yield running


def test_requests_are_batched_and_go_before_background_work(worker):
    busy, release, batches = threading.Event(), threading.Event(), []

    def doubled(items):
        batches.append(list(items))
        busy.set()
        release.wait()
        return np.array(items) * 2

    worker.submit(doubled, [0], 4, Urgency.question)
    busy.wait()
    background = worker.submit(doubled, [9], 4, Urgency.background)
    jobs = [worker.submit(doubled, items, 4, Urgency.question) for items in ([1, 2], [7], [3], [4, 5])]
    jobs.pop(1).cancel()
    release.set()
    assert [job.result().tolist() for job in (*jobs, background)] == [[2, 4], [6], [8, 10], [18]]
    assert batches == [[0], [1, 2, 3], [4, 5], [9]]


def test_background_work_waits_while_a_request_is_live(worker, monkeypatch):
    monkeypatch.setattr(batcher, "_MAX_YIELD_S", 1000)
    with worker.live():
        job = worker.submit(np.array, [1], 4, Urgency.background)
        with pytest.raises(TimeoutError):
            job.result(0.3)
    assert job.result().tolist() == [1]


def test_a_failure_reaches_its_caller_and_the_thread_goes_on(worker):
    with pytest.raises(ZeroDivisionError):
        worker.submit(lambda _: 1 / 0, [1], 4, Urgency.question).result()
    assert worker.submit(np.array, [1], 4, Urgency.question).result().tolist() == [1]
