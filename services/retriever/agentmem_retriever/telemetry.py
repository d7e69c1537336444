"""A span and a timing for each stage of retrieval."""

from collections.abc import Callable

from prometheus_client import Histogram

from agentmem_kv import metrics, tracing
from agentmem_kv.tracing import P, T

_DURATIONS = Histogram(
    "stage_duration_seconds",
    "Stages of retrieval",
    ["stage"],
    metrics.namespace("retriever"),
    buckets=metrics.SECONDS,
    registry=metrics.REGISTRY,
)


def stage(name: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    return lambda function: tracing.traced(name)(_DURATIONS.labels(name).time()(function))
