"""A span and a timing for each stage of retrieval."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prometheus_client import Counter, Histogram

from agentmem_kv import metrics, tracing
from agentmem_kv.tracing import P, T

_OURS = metrics.of("retriever")
_DURATIONS = Histogram(
    "stage_duration_seconds", "Stages of retrieval", ["stage"], buckets=metrics.SECONDS, **_OURS
)
INDEXING_CPU = Counter("indexing_cpu_seconds", "CPU time spent on parsing and embedding new results", **_OURS)


@contextmanager
def indexing(cpu_clock: Callable[[], float]) -> Iterator[None]:
    started = cpu_clock()
    yield
    INDEXING_CPU.inc(cpu_clock() - started)


def stage(name: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    return lambda function: tracing.traced(name)(_DURATIONS.labels(name).time()(function))
