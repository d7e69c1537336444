"""One request's calls to the engine, each with a span and an entry for the request's record."""

import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

from opentelemetry.trace import Span, SpanKind

from agentmem_gateway.clients.engine_quirks import refuses_salt, request_id_header
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.engines.upstream import Upstream
from agentmem_gateway.wire.errors import EngineRefusal
from agentmem_gateway.wire.protocol import Request
from agentmem_gateway.wire.reply import token_count
from agentmem_kv import tracing
from agentmem_kv.internal.v1.kv_monitor_pb2 import Outcome
from agentmem_kv.text import JsonObject, shorten, valid

_NAME_CHARS = 200


@dataclass
class Round:
    """One call to the engine. A count that the engine did not give is None."""

    response_id: str = ""
    duration_ms: float = 0.0
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    completion_tokens: int | None = None
    # An id that a client chose may be another tenant's too.
    is_named_by_client: bool = False
    is_refused: bool = False
    has_begun: bool = False
    is_answered: bool = False
    # As far as its reason for stopping tells.
    calls_tools: bool = False

    @property
    def uncached_tokens(self) -> int | None:
        if self.prompt_tokens is None or self.cached_tokens is None:
            return None
        return max(0, self.prompt_tokens - self.cached_tokens)


class EngineCalls:
    def __init__(self, upstream: Upstream, caller: Caller, request: Request) -> None:
        """`request` is the client's own, by which a router is told the conversation."""
        self._upstream, self._caller = upstream, caller
        self._session = upstream.routing.session_headers(caller, request)
        self.visit = upstream.visit(request.model, self._session)
        self.router_headers: dict[str, str] = {}
        self.rounds: list[Round] = []

    def call(self, request: Request, body: JsonObject) -> AsyncGenerator[JsonObject, None]:
        """Sends `body`, which is `request` as its wire wrote it, and yields the engine's payloads."""
        return self._upstream.with_salt(self._caller.tenant, body, partial(self._observed, request))

    def leave(self, *, calls_tools: bool, new_prefix: bytes = b"") -> None:
        """Tells the scheduler how the request went. Only the first call counts."""
        if not (answered := [round_ for round_ in self.rounds if round_.is_answered]):
            return self.visit.end(Outcome())
        first, last = answered[0], answered[-1]
        outcome = Outcome(
            prompt_tokens=first.prompt_tokens,
            cached_tokens=first.cached_tokens,
            written_tokens=first.completion_tokens or 0,
            seconds=first.duration_ms / 1000,
            final_tokens=last.prompt_tokens and last.prompt_tokens + (last.completion_tokens or 0),
            is_answered=True,
            calls_tools=calls_tools or last.calls_tools,
            prefix=new_prefix,
        )
        return self.visit.end(outcome)

    async def _observed(self, request: Request, body: JsonObject) -> AsyncGenerator[JsonObject, None]:
        engine, model, started = self.visit.engine, safe_name(request.model), time.perf_counter()
        self.rounds.append(round_ := Round(is_named_by_client="request_id" in body))
        number = len(self.rounds)
        span = tracing.start_span(f"chat {model}".strip(), SpanKind.CLIENT)
        routing, tenant = self._upstream.routing, self._caller.tenant
        headers = {
            **request_id_header(body, f"{self._caller.request_id}.{number}"),
            **self._session,
            **routing.token_headers(tenant, self._session),
            **engine_headers(self._caller, span),
            **self.router_headers,
            **self.visit.headers,
        }

        def note_headers(answered: Mapping[str, str]) -> None:
            self.router_headers |= routing.note_response(tenant, self._session, answered)

        first_s, answering_model, reasons = None, "", list[str]()
        try:
            async with aclosing(
                engine.generate(request.wire, body, headers, note_headers, stream=request.stream)
            ) as payloads:
                async for payload in payloads:
                    facts = request.wire.read_facts(payload)
                    if first_s is None:
                        first_s, round_.has_begun = time.perf_counter() - started, True
                        round_.response_id, answering_model = safe_name(facts.id), safe_name(facts.model)
                    reasons += map(safe_name, facts.finish_reasons)
                    if usage := facts.usage:
                        round_.completion_tokens = usage.completion_tokens
                        if usage.prompt_tokens is not None:  # A closing event may count only the reply.
                            round_.prompt_tokens = usage.prompt_tokens
                            round_.cached_tokens = usage.cached_tokens
                    yield payload
            round_.is_answered, round_.calls_tools = (
                True,
                any(reason.startswith("tool") for reason in reasons),
            )
        except EngineRefusal as refusal:
            tracing.fail(span, str(refusal.status))
            round_.is_refused = True
            if refuses_salt(refusal):  # The engine did no work, and the same round may be sent again.
                self.rounds.pop()
            raise
        except Exception as error:
            tracing.fail(span, type(error).__name__)
            raise
        finally:
            round_.duration_ms = 1000 * (time.perf_counter() - started)
            attributes: dict[str, tracing.Value] = {
                "gen_ai.operation.name": "chat",
                "gen_ai.provider.name": "vllm",
                "gen_ai.request.model": model or None,
                "gen_ai.request.max_tokens": token_count(request.max_tokens),
                "gen_ai.request.stream": request.stream,
                "gen_ai.response.id": round_.response_id or None,
                "gen_ai.response.model": answering_model or None,
                "gen_ai.response.finish_reasons": reasons or None,
                "gen_ai.response.time_to_first_chunk": first_s if request.stream else None,
                "gen_ai.usage.input_tokens": round_.prompt_tokens,
                "gen_ai.usage.output_tokens": round_.completion_tokens,
                "gen_ai.usage.cache_read.input_tokens": round_.cached_tokens,
                "server.address": engine.host,
                "agentmem.engine": engine.name,
                "agentmem.round": number,
            }
            tracing.annotate(span, attributes)
            span.end()


def engine_headers(caller: Caller, span: Span | None = None) -> dict[str, str]:
    """If the gateway exports no spans, the client's own trace headers go on to the engine unchanged."""
    return {**caller.engine_headers, **(tracing.headers_of(span) if tracing.is_exporting() else {})}


def safe_name(value: object) -> str:
    """A name that a client or an engine chose, made safe for spans and protobuf."""
    return valid(shorten(value, _NAME_CHARS)).replace("\0", "") if isinstance(value, str) else ""
