"""The gateway's spans, metrics and request log lines."""

import logging
import time
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing, contextmanager
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind
from prometheus_client import Counter, Gauge, Histogram

from agentmem_gateway.caller import Caller
from agentmem_gateway.engine import Engine, EngineRefusal
from agentmem_gateway.record import Record, Round
from agentmem_kv import metrics, tracing
from agentmem_kv.errors import AgentMemError
from agentmem_kv.text import JsonObject, shorten, valid

log = logging.getLogger(__name__)

_OURS: dict[str, Any] = {"namespace": metrics.namespace("gateway"), "registry": metrics.REGISTRY}
_REQUESTS = Histogram(
    "request_duration_seconds", "Requests served", ["route", "status"], buckets=metrics.SECONDS, **_OURS
)
_OVERHEAD = Histogram(
    "own_time_seconds", "A chat request's time outside the engine", buckets=metrics.SECONDS, **_OURS
)
_OPEN = Gauge("open_requests", "Requests being served", **_OURS)
_TOKENS = Counter("tokens", "Tokens of chat requests", ["kind"], **_OURS)
_HIDDEN_ROUNDS = Counter("hidden_rounds", "Engine calls that the client did not see", **_OURS)
_DEGRADED = Counter("degraded", "Requests served without a part", ["part"], **_OURS)
_BREAKS = Counter("prefix_breaks", "Prompts that did not extend the last one", ["cause"], **_OURS)
_BREAK_TOKENS = Counter("prefix_break_tokens", "Cached tokens that those breaks cost", ["cause"], **_OURS)
_MENDING_SETTINGS = dict.fromkeys(("timestamp", "nonce", "system_prompt_edited"), "band_patterns") | {
    "fold": "context_budget"
}
_NAME_CHARS = 200


def begin(route: str, headers: Mapping[str, str], *, traced: bool = True) -> Record:
    """The request's span stays current for the rest of this task, which must be the request's own."""
    span = tracing.start_span(route, SpanKind.SERVER, headers=headers, root=traced)
    context.attach(trace.set_span_in_context(span))
    _OPEN.inc()
    return Record(route, span)


def response_headers(record: Record) -> dict[str, str]:
    trace_id = tracing.current_trace_id()
    return {"x-agentmem-request-id": record.id} | ({"x-agentmem-trace-id": trace_id} if trace_id else {})


def note_error(record: Record, error: Exception) -> AgentMemError:
    """Returns the error as the client is to see it."""
    if not isinstance(error, AgentMemError):
        log.error("Unexpected error", exc_info=error)
        error = AgentMemError(
            f"The gateway failed unexpectedly ({type(error).__name__}); its log has the details"
        )
    record.status = error.status if isinstance(error, EngineRefusal) else error.http_status
    record.error = error.message
    return error


def end(record: Record) -> None:
    elapsed_ms = record.elapsed_ms()
    _OPEN.dec()
    _REQUESTS.labels(record.route, record.status).observe(elapsed_ms / 1000)
    for part in record.degraded:
        _DEGRADED.labels(part).inc()
    if broken := record.prefix_break:
        _BREAKS.labels(broken.cause).inc()
        _BREAK_TOKENS.labels(broken.cause).inc(broken.cost_tokens)
        facts: dict[str, tracing.Value] = {
            "cause": broken.cause,
            "place": broken.place,
            "cost_tokens": broken.cost_tokens,
        }
        facts["setting"] = _MENDING_SETTINGS.get(broken.cause)
        tracing.annotate(
            record.span, {f"agentmem.prefix_break.{name}": value for name, value in facts.items()}
        )
    tokens = {
        "before": record.tokens_before,
        "after": record.tokens_after,
        **{kind: record.total(f"{kind}_tokens") for kind in ("prompt", "cached", "completion")},
    }
    tracing.annotate(
        record.span,
        {
            "http.response.status_code": record.status,
            "gen_ai.conversation.id": record.conversation_id[:8].hex() or None,
            "agentmem.request_id": record.id,
            "agentmem.tenant": record.tenant or None,
            "agentmem.mode": record.mode or None,
            "agentmem.rounds": len(record.rounds) or None,
            "agentmem.degraded": sorted(record.degraded) or None,
            **{f"agentmem.tokens.{kind}": count for kind, count in tokens.items()},
        },
    )
    if record.status >= 500:
        tracing.fail(record.span, str(record.status))
    record.span.end()
    known = {kind: count for kind, count in tokens.items() if count is not None}
    if record.rounds:
        for kind, count in known.items():
            _TOKENS.labels(kind).inc(count)
        _HIDDEN_ROUNDS.inc(len(record.rounds) - 1)
        _OVERHEAD.observe((elapsed_ms - sum(each.duration_ms for each in record.rounds)) / 1000)
    if record.tenant or record.status >= 500:
        fields = {"request_id": record.id, "tenant": record.tenant, "status": record.status}
        figures = {"ms": round(elapsed_ms, 1), "rounds": len(record.rounds), "tokens": known}
        log.info(record.route, extra={"fields": fields | figures | {"degraded": sorted(record.degraded)}})


@contextmanager
def recalling(name: str) -> Iterator[None]:
    with tracing.span(f"execute_tool {name}") as span:
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.type": "datastore"}
        tracing.annotate(span, attributes | {"gen_ai.tool.name": name})
        yield


def engine_headers(caller: Caller, span: Span | None = None) -> dict[str, str]:
    """With no spans of the gateway's in between, the client's own trace headers go on as they came."""
    return {**caller.engine_headers, **(tracing.headers_of(span) if tracing.is_exporting() else {})}


async def observed_round(
    engine: Engine, caller: Caller, body: JsonObject
) -> AsyncGenerator[JsonObject, None]:
    """`Engine.chat`, with a span and an entry in the request's record."""
    record, started = caller.record, time.perf_counter()
    record.rounds.append(round_ := Round())
    span = tracing.start_span(f"chat {record.model}".strip(), SpanKind.CLIENT)
    headers = engine_headers(caller, span)
    if "request_id" not in body:  # vLLM names the request by this header, in its reply and its block trace.
        headers.setdefault("x-request-id", f"{record.id}.{len(record.rounds)}")
    first_s, model, reasons = None, None, []
    try:
        async with aclosing(engine.chat(body, headers)) as replies:
            async for reply in replies:
                if first_s is None:
                    first_s, model = time.perf_counter() - started, name_of(reply.get("model"))
                    round_.response_id = name_of(reply.get("id"))
                reasons += [
                    name_of(why) for each in reply.get("choices") or () if (why := each.get("finish_reason"))
                ]
                if usage := reply.get("usage"):
                    round_.prompt_tokens = _count(usage.get("prompt_tokens"))
                    round_.completion_tokens = _count(usage.get("completion_tokens"))
                    round_.cached_tokens = _count(
                        (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
                    )
                yield reply
    except Exception as error:
        tracing.fail(span, str(error.status) if isinstance(error, EngineRefusal) else type(error).__name__)
        raise
    finally:
        round_.duration_ms = 1000 * (time.perf_counter() - started)
        attributes: dict[str, tracing.Value] = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "vllm",
            "gen_ai.request.model": record.model or None,
            "gen_ai.request.max_tokens": _count(body.get("max_completion_tokens") or body.get("max_tokens")),
            "gen_ai.request.stream": bool(body.get("stream")),
            "gen_ai.response.id": round_.response_id or None,
            "gen_ai.response.model": model or None,
            "gen_ai.response.finish_reasons": reasons or None,
            "gen_ai.response.time_to_first_chunk": first_s if body.get("stream") else None,
            "gen_ai.usage.input_tokens": round_.prompt_tokens,
            "gen_ai.usage.output_tokens": round_.completion_tokens,
            "gen_ai.usage.cache_read.input_tokens": round_.cached_tokens,
            "server.address": engine.host,
            "agentmem.round": len(record.rounds),
        }
        tracing.annotate(span, attributes)
        span.end()


def name_of(value: object) -> str:
    """A client's or an engine's name for something, made safe for spans and protobuf."""
    return valid(shorten(value, _NAME_CHARS)).replace("\0", "") if isinstance(value, str) else ""


def _count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 1 << 40 else None
