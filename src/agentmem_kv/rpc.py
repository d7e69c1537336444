"""gRPC plumbing for the back-end services and their clients."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NoReturn

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from agentmem_kv.errors import AgentMemError, Corrupt, InvalidRequest, NotFound, StartupError, Unavailable

log = logging.getLogger(__name__)

CHUNK_BYTES = 1 << 20
_MESSAGE_BYTES = 256 << 20
_SIZE_OPTIONS = [
    ("grpc.max_receive_message_length", _MESSAGE_BYTES),
    ("grpc.max_send_message_length", _MESSAGE_BYTES),
]
# Without this, a second server on the same port would silently take half the traffic.
SERVER_OPTIONS = [*_SIZE_OPTIONS, ("grpc.so_reuseport", 0)]
CHANNEL_OPTIONS = [
    *_SIZE_OPTIONS,
    # gRPC's default back-off grows to two minutes, long after a restarted service is back.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.enable_http_proxy", 0),
]
_GRACE_S = 5.0
_WORKERS = 16


def chunks(data: bytes) -> Iterator[bytes]:
    """At least one piece, each far below gRPC's default message limit."""
    for start in range(0, max(len(data), 1), CHUNK_BYTES):
        yield data[start : start + CHUNK_BYTES]


@contextmanager
def calling(service: str) -> Iterator[None]:
    """Turns a failed call to a back-end service into one of our errors."""
    try:
        yield
    except grpc.RpcError as error:
        for kind in (InvalidRequest, NotFound, Corrupt):
            if error.code() == kind.grpc_status:
                raise kind(error.details() or "") from None
        raise Unavailable(f"The {service} service is unavailable: {error.details()}") from None


def printable(message: str) -> str:
    """A status message must be valid UTF-8, and fit the 8 kB that clients allow for trailers."""
    return message.encode("utf-8", "backslashreplace")[:2000].decode("utf-8", "ignore")


def _abort(context: grpc.ServicerContext, error: Exception) -> NoReturn:
    if isinstance(error, AgentMemError):
        context.abort(error.grpc_status, printable(error.message))
    if not isinstance(error, grpc.RpcError):  # That one means that the caller has gone.
        log.error("Unexpected error", exc_info=error)
    context.abort(grpc.StatusCode.INTERNAL, type(error).__name__)


class _ErrorInterceptor(grpc.ServerInterceptor):
    def intercept_service(self, continuation: Callable[[Any], Any], handler_call_details: Any) -> Any:
        handler = continuation(handler_call_details)
        if handler is None:
            return None
        shape = next(
            name for name in ("unary_unary", "unary_stream", "stream_unary") if getattr(handler, name)
        )
        behaviour = getattr(handler, shape)

        def unary(request: Any, context: grpc.ServicerContext) -> Any:
            try:
                return behaviour(request, context)
            except Exception as error:
                _abort(context, error)

        def streaming(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            try:
                yield from behaviour(request, context)
            except Exception as error:
                _abort(context, error)

        if handler_call_details.method.startswith("/grpc.health."):
            return handler
        return handler._replace(**{shape: streaming if handler.response_streaming else unary})


def serve(address: str, register: Callable[[grpc.Server], None]) -> None:
    """Runs a back-end service until SIGTERM or SIGINT."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    server = grpc.server(
        ThreadPoolExecutor(_WORKERS), interceptors=[_ErrorInterceptor()], options=SERVER_OPTIONS
    )
    register(server)
    health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
    try:
        server.add_insecure_port(address)
    except RuntimeError:
        raise StartupError(f"Cannot listen on {address}: it is in use, or not this machine's") from None
    server.start()
    log.debug("Listening on %s", address)
    # A signal that lands on another thread does not wake an endless wait.
    while not stop.wait(0.2):
        pass
    server.stop(_GRACE_S).wait()
