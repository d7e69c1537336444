"""The metrics of taking turns. The gauges are the scheduler's, so all gateways give the same."""

from prometheus_client import Counter, Gauge, Histogram

from agentmem_kv import metrics
from agentmem_kv.v1.kv_pb2 import CachePressure

_OURS = metrics.of("gateway")
EVICTED = Counter("evicted_prefill_tokens", "Prompt tokens computed again after an eviction", **_OURS)
FOLDS = Counter("pressure_folds", "Folds that were made for the cache's sake", **_OURS)
HELD = Histogram(
    "held_seconds",
    "The waits for a seat",
    buckets=(0.1, 0.5, 1, 2, 5, 10, 20, 40, 80, 160, 320, 640),
    **_OURS,
)
MOVED = Counter("engine_failovers", "Requests that went on to another engine", ["engine"], **_OURS)
UP = Gauge(
    "engine_up", "1 if the engine answers. It is only watched if there are several", ["engine"], **_OURS
)
# By the field of CachePressure. A figure that is not known is NaN.
_GAUGES = {
    name: Gauge(f"cache_{name}", text, **_OURS)
    for name, text in {
        "active_conversations": "Conversations that have a seat, or wait for one",
        "waiting_requests": "Requests that wait for a seat",
        "held_tokens": "The cache that the seats take",
        "wanted_tokens": "The cache that they and the waiting conversations would take",
        "room_tokens": "The cache that is there for them",
        "conversations_that_fit": "How many of them fit",
        "engines_needed": "How many engines of this size would hold them all",
        "under_pressure": "1 while a request waits for a seat",
        "budget_tokens": "The context budget",
    }.items()
}


def set_state(state: CachePressure, budget_tokens: int | None) -> None:
    state.MergeFrom(CachePressure(budget_tokens=budget_tokens))
    for name, gauge in _GAUGES.items():
        is_known = not state.DESCRIPTOR.fields_by_name[name].has_presence or state.HasField(name)  # type: ignore[arg-type]
        gauge.set(getattr(state, name) if is_known else float("nan"))
