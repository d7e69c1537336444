"""Prometheus metrics. Each name starts with its service's, so several services' pages can be joined."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import prometheus_client
from prometheus_client import CollectorRegistry, ProcessCollector

from agentmem_kv.errors import StartupError

REGISTRY = CollectorRegistry()
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600)

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]


def of(service: str) -> dict[str, Any]:
    """The keyword arguments that make a metric one of this service's."""
    return {"namespace": f"agentmem_{service}", "registry": REGISTRY}


def page() -> bytes:
    return prometheus_client.generate_latest(REGISTRY)


@contextmanager
def exposing(service: str, host: str, port: int | None) -> Iterator[None]:
    """Measures this process, and serves its metrics over HTTP if there is a port."""
    ProcessCollector(**of(service))
    if port is None:
        yield
        return
    try:
        server, _ = prometheus_client.start_http_server(port, host, REGISTRY)
    except OSError as error:
        raise StartupError(
            f"Cannot serve metrics on {host}, port {port} ({error.strerror}). Set AGENTMEM_METRICS_PORT"
        ) from error
    try:
        yield
    finally:
        server.server_close()
