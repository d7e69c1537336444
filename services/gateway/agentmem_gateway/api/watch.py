"""Watching one request from start to end: its id, its span, its metrics and its line in the log."""

import logging
import secrets
import time
from collections.abc import Callable, Mapping, Sequence

from opentelemetry import context, trace
from opentelemetry.trace import SpanKind
from prometheus_client import Counter, Gauge, Histogram

from agentmem_gateway.conversation.caller import Caller, Degraded
from agentmem_gateway.reply.extension import Extension
from agentmem_gateway.reply.record import CLIENT_LEFT, Record, Result
from agentmem_gateway.wire.errors import EngineRefusal
from agentmem_gateway.wire.reply import total
from agentmem_kv import metrics, times, tracing
from agentmem_kv.errors import AgentMemError

log = logging.getLogger(__name__)

_OURS = metrics.of("gateway")
_REQUESTS = Histogram(
    "request_duration_seconds", "Requests served", ["route", "status"], buckets=metrics.SECONDS, **_OURS
)
_OWN_TIME = Histogram(
    "own_time_seconds",
    "A chat request's time outside the engine and the queue",
    buckets=metrics.SECONDS,
    **_OURS,
)
_OPEN = Gauge("open_requests", "Requests being served", **_OURS)
_TOKENS = Counter("tokens", "Tokens of chat requests", ["kind"], **_OURS)
_HIDDEN_ROUNDS = Counter("hidden_rounds", "Engine calls that the client did not see", **_OURS)
_DEGRADED = Counter("degraded", "Requests served without a part", ["part"], **_OURS)


class Watch:
    """Make it in the request's own task, because its span stays current for the rest of that task."""

    def __init__(
        self, route: str, headers: Mapping[str, str], extensions: Sequence[Extension], *, traced: bool
    ) -> None:
        self.id, self.degraded = secrets.token_hex(12), Degraded()
        self._route, self._extensions = route, extensions
        self._started_ms, self._clock = times.now_ms(), time.perf_counter()
        self._span = tracing.start_span(route, SpanKind.SERVER, headers=headers, root=traced)
        context.attach(trace.set_span_in_context(self._span))
        self._status, self._error, self._finished = CLIENT_LEFT, "", False
        self._caller: Caller | None = None
        self._result: Callable[[], Result] | None = None
        _OPEN.inc()

    def note_asks_for_reply(self, caller: Caller) -> None:
        """Then it is logged even if it is refused before there is a result to follow."""
        self._caller = caller

    def follow(self, result: Callable[[], Result]) -> None:
        """When the request ends, `result` is asked what the pipeline did."""
        self._result = result

    def id_headers(self) -> dict[str, str]:
        headers = {"x-agentmem-request-id": self.id}
        if (ids := self._span.get_span_context()).is_valid:
            headers["x-agentmem-trace-id"] = trace.format_trace_id(ids.trace_id)
        return headers

    def report_headers(self, token_counts: tuple[int, int] | None = None) -> dict[str, str]:
        headers = {"x-agentmem-degraded": ",".join(sorted(self.degraded))} if self.degraded else {}
        if token_counts:
            headers["x-agentmem-tokens-before"], headers["x-agentmem-tokens-after"] = map(str, token_counts)
        return headers

    def note_answered(self, status: int) -> None:
        """An earlier error keeps its own status, even if it was reported inside a stream with status 200."""
        if not self._error:
            self._status = status

    def note_error(self, error: Exception) -> AgentMemError:
        """Returns the error as the client is to see it."""
        if not isinstance(error, AgentMemError):
            log.error("Unexpected error", exc_info=error)
            error = AgentMemError(
                f"The gateway failed unexpectedly ({type(error).__name__}); its log has the details"
            )
        self._status = error.status if isinstance(error, EngineRefusal) else error.http_status
        self._error = error.message
        return error

    def finish(self) -> None:
        """Only the first call counts."""
        if self._finished:
            return
        self._finished = True
        _OPEN.dec()
        refused = Result.of_caller(self._caller) if self._caller and self._error else None
        record = Record(
            id=self.id,
            span=self._span,
            started_ms=self._started_ms,
            duration_ms=1000 * (time.perf_counter() - self._clock),
            status=self._status,
            error=self._error,
            degraded=sorted(self.degraded),
            result=self._result() if self._result else refused,
        )
        for extension in self._extensions:
            extension.on_finished(record)
        tokens = _token_counts(record.result) if record.result else {}
        # A span has the sizes that the headers have. Its children tell of further rounds.
        first = record.result and record.result.first_tokens_after
        _end_span(record, tokens | ({"after": first} if first else {}))
        _count(self._route, record, tokens)
        _log(self._route, record, tokens)


def _token_counts(result: Result) -> dict[str, int]:
    counts = {"before": result.tokens_before, "after": result.tokens_after}
    counts |= {kind: total(result.rounds, f"{kind}_tokens") for kind in ("prompt", "cached", "completion")}
    return {kind: count for kind, count in counts.items() if count is not None}


def _end_span(record: Record, tokens: Mapping[str, int]) -> None:
    attributes: dict[str, tracing.Value] = {
        "http.response.status_code": record.status,
        "agentmem.request_id": record.id,
        "agentmem.degraded": list(record.degraded) or None,
        **{f"agentmem.tokens.{kind}": count for kind, count in tokens.items()},
    }
    if result := record.result:
        attributes |= {
            "gen_ai.conversation.id": result.conversations[0].id[:8].hex() if result.conversations else None,
            "agentmem.tenant": result.tenant,
            "agentmem.mode": result.mode,
            "agentmem.held_ms": result.held_ms,
            "agentmem.rounds": len(result.rounds) or None,
        }
    tracing.annotate(record.span, attributes)
    if record.status >= 500:
        tracing.fail(record.span, str(record.status))
    record.span.end()


def _count(route: str, record: Record, tokens: Mapping[str, int]) -> None:
    _REQUESTS.labels(route, record.status).observe(record.duration_ms / 1000)
    for part in record.degraded:
        _DEGRADED.labels(part).inc()
    if record.result and record.result.rounds:
        for kind, count in tokens.items():
            _TOKENS.labels(kind).inc(count)
        _HIDDEN_ROUNDS.inc(len(record.result.rounds) - 1)
        _OWN_TIME.observe((record.duration_ms - record.result.engine_ms - record.result.held_ms) / 1000)


def _log(route: str, record: Record, tokens: Mapping[str, int]) -> None:
    if record.result or record.status >= 500:
        fields = {
            "request_id": record.id,
            "tenant": record.result.tenant if record.result else "",
            "status": record.status,
            "ms": round(record.duration_ms, 1),
            "rounds": len(record.result.rounds) if record.result else 0,
            "tokens": tokens,
            "degraded": record.degraded,
        }
        log.info(route, extra={"fields": fields})
