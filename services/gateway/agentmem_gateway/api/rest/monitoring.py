"""The routes for monitoring: the engines' KV figures, and Prometheus metrics."""

import asyncio
from collections.abc import Sequence
from functools import partial

from starlette.responses import Response

from agentmem_gateway.api.rest.endpoint import Admitted, Endpoint, json_response
from agentmem_gateway.clients.replicas import Replicas
from agentmem_gateway.engines.operations import Engines
from agentmem_kv import metrics
from agentmem_kv.protobuf_json import plain
from agentmem_kv.v1.kv_pb2 import KvQuery


def endpoints(engines: Engines, services: Sequence[Replicas]) -> list[Endpoint]:
    return [
        Endpoint(["GET"], "/v1/kv", partial(_kv, engines), polled=True),
        Endpoint(["GET"], "/metrics", partial(_metrics, services), polled=True),
    ]


async def _kv(engines: Engines, admitted: Admitted) -> Response:
    query = KvQuery(
        since_ms=admitted.number("since_ms"),
        until_ms=admitted.number("until_ms"),
        window_s=admitted.number("window_s"),
        points=admitted.number("points", 9) or 0,
    )
    return json_response(plain(await engines.report(admitted.caller, query)))


async def _metrics(services: Sequence[Replicas], admitted: Admitted) -> Response:
    """The child processes of `agentmem-kv serve` have no metrics port, so their pages are added here."""
    pages = await asyncio.gather(*(service.metrics_page() for service in services if service.is_child))
    return Response(b"".join([metrics.page(), *pages]), headers={"content-type": metrics.CONTENT_TYPE})
