"""OpenTelemetry, set by the standard OTEL_* variables.

Spans hold names, counts and ids, never text from a prompt. That rules out exceptions' messages too.
With no exporter, nothing is recorded, but a request still has a trace id for its logs.
"""

import functools
import os
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from opentelemetry import context, propagate, trace
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, SpanKind, StatusCode

from agentmem_kv.errors import StartupError

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter

P = ParamSpec("P")
T = TypeVar("T")
Value = str | int | float | bool | list[str] | None

_tracer: trace.Tracer | None = None


@contextmanager
def exporting(service: str) -> Iterator[None]:
    """Records spans if the environment names somewhere to send them, and flushes them at the end."""
    global _tracer
    if (exporter := _exporter()) is None:
        yield
        return
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    given = OTELResourceDetector().detect().attributes
    defaults = {"service.name": service, "service.namespace": "agentmem-kv"}
    resource = Resource.create({**defaults, "service.version": version("agentmem-kv"), **given})
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    _tracer = provider.get_tracer("agentmem_kv")
    try:
        yield
    finally:
        provider.shutdown()


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(
        f"OTEL_EXPORTER_OTLP_{name}", ""
    )


def _exporter() -> "SpanExporter | None":
    kind = os.environ.get("OTEL_TRACES_EXPORTER", "").lower() or ("otlp" if _variable("ENDPOINT") else "none")
    protocol = _variable("PROTOCOL") or "grpc"
    if kind == "none" or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    if kind == "console":
        from opentelemetry.sdk.trace.export import ConsoleSpanExporter

        return ConsoleSpanExporter()
    if kind != "otlp":
        raise StartupError(f"OTEL_TRACES_EXPORTER must be otlp, console or none, not {kind!r}")
    if protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        return over_grpc.OTLPSpanExporter()
    if protocol != "http/protobuf":
        raise StartupError(f"OTEL_EXPORTER_OTLP_PROTOCOL must be grpc or http/protobuf, not {protocol!r}")
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

    return over_http.OTLPSpanExporter()


def start_span(
    name: str,
    kind: SpanKind = SpanKind.INTERNAL,
    *,
    headers: Mapping[str, str] | None = None,
    start_ns: int | None = None,
    root: bool = False,
) -> Span:
    """A child of the span that `headers` name, or without them of the current one. The caller ends it.

    Only a `root` span may start a trace. Any other span is recorded only if its parent is.
    """
    parent = None if headers is None else propagate.extract(headers, context.Context())
    ids = trace.get_current_span(parent).get_span_context()
    if _tracer and (root or ids.trace_flags.sampled):
        return _tracer.start_span(name, parent, kind, start_time=start_ns)
    if root and not ids.is_valid:
        ids = SpanContext(random.getrandbits(128) or 1, random.getrandbits(64) or 1, is_remote=False)
    return NonRecordingSpan(ids)


@contextmanager
def span(
    name: str, kind: SpanKind = SpanKind.INTERNAL, *, headers: Mapping[str, str] | None = None
) -> Iterator[Span]:
    """A span that is current inside the block. Work outside any request, such as a poll, gets none."""
    if not _tracer and headers is None:
        yield trace.INVALID_SPAN
        return
    started = start_span(name, kind, headers=headers)
    token = context.attach(trace.set_span_in_context(started))
    try:
        yield started
    except Exception as error:
        fail(started, type(error).__name__)
        raise
    finally:
        context.detach(token)
        started.end()


def traced(name: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Gives each call of a plain function a span."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
            with span(name):
                return function(*args, **kwargs)

        return wrapper

    return decorate


def annotate(target: Span, attributes: Mapping[str, Value]) -> None:
    """An unknown value is left out."""
    if target.is_recording():
        target.set_attributes({name: value for name, value in attributes.items() if value is not None})


def fail(target: Span, kind: str) -> None:
    target.set_attribute("error.type", kind)
    target.set_status(StatusCode.ERROR)


def headers_of(parent: Span | None = None) -> dict[str, str]:
    """What makes the next hop's span a child of this one, or of the current one."""
    headers: dict[str, str] = {}
    propagate.inject(headers, trace.set_span_in_context(parent) if parent else None)
    return headers


def is_exporting() -> bool:
    return _tracer is not None


def current_trace_id() -> str:
    ids = trace.get_current_span().get_span_context()
    return trace.format_trace_id(ids.trace_id) if ids.is_valid else ""
