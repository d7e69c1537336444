"""Running a back-end service: its token check, spans, metrics, errors and health."""

import hmac
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from opentelemetry.trace import SpanKind
from prometheus_client import Histogram

from agentmem_kv import metrics, rpc, tracing
from agentmem_kv.errors import AgentMemError, Unauthenticated, Unavailable
from agentmem_kv.internal.v1 import metrics_pb2, metrics_pb2_grpc
from agentmem_kv.settings import Settings

log = logging.getLogger(__name__)

_GRACE_S = 5.0
_WORKERS = 16
# Past this, calls are refused at once, so that the queue behind the workers is bounded.
_MAX_CALLS = 2048
_SHAPES = ("unary_unary", "unary_stream", "stream_unary", "stream_stream")


class _Interceptor(grpc.ServerInterceptor):
    def __init__(self, service: str, token: str) -> None:
        self._token = token.encode()
        self._durations = Histogram(
            "rpc_duration_seconds",
            "Calls served",
            ["method", "status"],
            buckets=metrics.SECONDS,
            **metrics.of(service),
        )

    def intercept_service(self, continuation: Callable[[Any], Any], handler_call_details: Any) -> Any:
        handler, method = continuation(handler_call_details), handler_call_details.method
        if handler is None or method.startswith("/grpc.health."):
            return handler
        shape = next(name for name in _SHAPES if getattr(handler, name))
        behaviour, headers = getattr(handler, shape), dict(handler_call_details.invocation_metadata)

        def unary(request: Any, context: grpc.ServicerContext) -> Any:
            with self._serving(method, headers, context):
                return behaviour(request, context)

        def streaming(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            with self._serving(method, headers, context):
                yield from behaviour(request, context)

        return handler._replace(**{shape: streaming if handler.response_streaming else unary})

    @contextmanager
    def _serving(self, method: str, headers: dict[str, str], context: grpc.ServicerContext) -> Iterator[None]:
        name, started = method.rpartition(".")[2], time.perf_counter()
        status, message = grpc.StatusCode.OK, ""
        with tracing.span(name, SpanKind.SERVER, headers=headers) as span:
            tracing.annotate(span, {"rpc.system.name": "grpc", "rpc.method": method[1:]})
            try:
                given = headers.get(rpc.TOKEN_HEADER, "").encode()
                if self._token and not hmac.compare_digest(given, self._token):
                    raise Unauthenticated("its internal_token differs from the caller's")
                yield
            except AgentMemError as error:
                status, message = error.grpc_status, rpc.printable(error.message)
            except grpc.RpcError:  # The caller has gone.
                status = grpc.StatusCode.CANCELLED
            except Exception as error:
                log.exception("Unexpected error")
                status, message = grpc.StatusCode.INTERNAL, type(error).__name__
            if status != grpc.StatusCode.OK:
                tracing.fail(span, status.name)
        self._durations.labels(name.partition("/")[2], status.name).observe(time.perf_counter() - started)
        if status != grpc.StatusCode.OK:
            context.set_trailing_metadata((rpc.ANSWERED,))
            context.abort(status, message)


class _Health(health_pb2_grpc.HealthServicer):
    def __init__(self, check: Callable[[], None] | None) -> None:
        self._check = check

    def Check(self, request: Any, context: Any) -> health_pb2.HealthCheckResponse:
        try:
            if self._check:
                self._check()
        except Unavailable:
            return health_pb2.HealthCheckResponse(status=health_pb2.HealthCheckResponse.NOT_SERVING)
        return health_pb2.HealthCheckResponse(status=health_pb2.HealthCheckResponse.SERVING)


class _Metrics(metrics_pb2_grpc.MetricsServiceServicer):
    def GetMetrics(
        self, request: metrics_pb2.GetMetricsRequest, context: grpc.ServicerContext
    ) -> metrics_pb2.GetMetricsResponse:
        return metrics_pb2.GetMetricsResponse(page=metrics.page())


def serve(
    service: str,
    settings: Settings,
    register: Callable[[grpc.Server], None],
    check: Callable[[], None] | None = None,
    workers: int = _WORKERS,
) -> None:
    """Runs until SIGTERM or SIGINT. The service is unhealthy while `check` raises Unavailable."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    server = grpc.server(
        ThreadPoolExecutor(workers),
        interceptors=[_Interceptor(service, settings.internal_token)],
        options=rpc.SERVER_OPTIONS,
        maximum_concurrent_rpcs=_MAX_CALLS,
    )
    register(server)
    health_pb2_grpc.add_HealthServicer_to_server(_Health(check), server)
    metrics_pb2_grpc.add_MetricsServiceServicer_to_server(_Metrics(), server)
    rpc.bind(server, address := settings.listen_address(service), settings, "Set --listen")
    if not settings.internal_token and not address.startswith(("unix:", "127.", "localhost:", "[::1]")):
        log.warning("Anyone who reaches %s can use this service. Set AGENTMEM_INTERNAL_TOKEN", address)
    server.start()
    log.debug("Listening on %s", address)
    # A signal that lands on another thread does not wake an endless wait.
    while not stop.wait(0.2):
        pass
    server.stop(_GRACE_S).wait()
