"""gRPC plumbing that servers and clients share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from agentmem_kv import tracing
from agentmem_kv.errors import (
    Conflict,
    Corrupt,
    DiskFull,
    Forbidden,
    InvalidRequest,
    NotFound,
    StartupError,
    Unavailable,
)
from agentmem_kv.settings import Settings

# Names then resolve as they do for the gateway, which asks the system.
os.environ.setdefault("GRPC_DNS_RESOLVER", "native")

CHUNK_BYTES = 1 << 20
TOKEN_HEADER = "x-agentmem-token"
# Trailing metadata on an error that a service gave itself, which shows that it is alive.
ANSWERED = ("x-agentmem-answered", "1")
_MESSAGE_BYTES = 256 << 20
_SIZE_OPTIONS = [
    ("grpc.max_receive_message_length", _MESSAGE_BYTES),
    ("grpc.max_send_message_length", _MESSAGE_BYTES),
]
SERVER_OPTIONS = [
    *_SIZE_OPTIONS,
    # Without this, a second server on the same port would silently take half the traffic.
    ("grpc.so_reuseport", 0),
    ("grpc.http2.max_ping_strikes", 0),
]
CHANNEL_OPTIONS: list[tuple[str, Any]] = [
    *_SIZE_OPTIONS,
    # gRPC's default back-off grows to two minutes, long after a restarted service is back.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    # Despite its name, this is how long an attempt to connect may take.
    ("grpc.min_reconnect_backoff_ms", 2000),
    # gRPC's own threads answer pings, so these tell a frozen process from one that is busy in Python.
    ("grpc.keepalive_time_ms", 1000),
    ("grpc.keepalive_timeout_ms", 2000),
    ("grpc.http2.ping_timeout_ms", 2000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.enable_http_proxy", 0),
]

Metadata = tuple[tuple[str, str], ...]


def chunks(data: bytes) -> Iterator[bytes]:
    """At least one piece, each far below gRPC's default message limit."""
    for start in range(0, max(len(data), 1), CHUNK_BYTES):
        yield data[start : start + CHUNK_BYTES]


def metadata(settings: Settings) -> Metadata:
    """What goes with every call to a back-end service."""
    token = [(TOKEN_HEADER, settings.internal_token)] if settings.internal_token else []
    return (*token, *tracing.headers_of().items())


def channel_credentials(settings: Settings) -> grpc.ChannelCredentials | None:
    return grpc.ssl_channel_credentials(settings.tls_ca.read_bytes()) if settings.tls_ca else None


def open_channel(address: str, settings: Settings, authority: str | None = None) -> grpc.Channel:
    """Spreads calls over all the addresses that a host name has."""
    options = [*CHANNEL_OPTIONS, ("grpc.lb_policy_name", "round_robin")]
    options.append(("grpc.dns_min_time_between_resolutions_ms", 1000))
    if authority:
        options.append(("grpc.default_authority", authority))
    if credentials := channel_credentials(settings):
        return grpc.secure_channel(address, credentials, options)
    return grpc.insecure_channel(address, options)


def bind(server: grpc.Server | grpc.aio.Server, address: str, settings: Settings, advice: str) -> int:
    """Returns the port."""
    try:
        if settings.tls_cert and settings.tls_key:
            pair = settings.tls_key.read_bytes(), settings.tls_cert.read_bytes()
            return server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        return server.add_insecure_port(address)
    except RuntimeError as error:
        raise StartupError(
            f"Cannot listen on {address}: it is in use, or not this machine's. {advice}"
        ) from error


def was_answered(error: grpc.RpcError | grpc.aio.AioRpcError) -> bool:
    trailers: Any = error.trailing_metadata() or ()
    return any(name == ANSWERED[0] for name, _ in trailers)


@contextmanager
def calling(service: str) -> Iterator[None]:
    """Turns a failed call to a back-end service into one of our errors."""
    try:
        yield
    except grpc.RpcError as error:
        for kind in (InvalidRequest, Forbidden, NotFound, Conflict, Corrupt):
            if error.code() == kind.grpc_status:
                raise kind(error.details() or "") from error
        if (error.details() or "").startswith(DiskFull.WORDS):
            raise DiskFull(error.details() or "") from error
        raise Unavailable(f"The {service} service is unavailable: {error.details()}") from error


def printable(message: str) -> str:
    """A status message must be valid UTF-8, and fit the 8 kB that clients allow for trailers."""
    return message.encode("utf-8", "backslashreplace")[:2000].decode("utf-8", "ignore")
