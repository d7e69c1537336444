"""The routes that only pass through to the engine."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from functools import partial

from prometheus_client import Counter
from starlette.responses import Response

from agentmem_gateway.access.passing import Passage
from agentmem_gateway.api.rest.endpoint import Admitted, Endpoint, Streamed, json_response
from agentmem_gateway.api.watch import Watch
from agentmem_gateway.engines.upstream import Upstream
from agentmem_gateway.reply.engine_calls import engine_headers
from agentmem_gateway.reply.pipeline import HELD_HEADER
from agentmem_gateway.wire import sse
from agentmem_gateway.wire.errors import pass_through_error
from agentmem_gateway.wire.routes import PASS_THROUGH_PATHS
from agentmem_kv import metrics
from agentmem_kv.errors import AgentMemError, NotFound

_UNASSEMBLED = Counter(
    "passed_through", "Requests that lean on state in the engine", ["member"], **metrics.of("gateway")
)
# These describe the engine's connection to the gateway, and not the gateway's to the client.
_HOP_HEADERS = {
    "connection",
    "content-encoding",
    "content-length",
    "date",
    "keep-alive",
    "server",
    "transfer-encoding",
}


def note_unassembled(reason: str) -> None:
    """Counts a request that has a wire, and passes through all the same. `doctor` reads the count."""
    _UNASSEMBLED.labels(reason).inc()


def endpoints(upstream: Upstream, passage: Passage) -> list[Endpoint]:
    handler = partial(forward, upstream, passage)
    return [
        *(Endpoint(["GET"], path, handler) for path in ("/v1/models", "/v1/models/{model:path}")),
        *(Endpoint(["POST"], path, handler) for path in PASS_THROUGH_PATHS),
    ]


async def forward(upstream: Upstream, passage: Passage, admitted: Admitted) -> Response:
    request, caller = admitted.request, admitted.caller
    if ".." in request.url.path.split("/"):
        raise NotFound(f"There is no route {request.url.path}")
    path = request.scope["raw_path"].decode("latin-1") + (
        f"?{request.url.query}" if request.url.query else ""
    )
    if request.url.path == "/v1/models" and len(upstream.pool.engines) > 1:
        return json_response(await upstream.pool.models())
    response = await admitted.cleanup.enter_async_context(
        passage.post(caller, path, admitted.content)
        if request.method == "POST"
        else upstream.forward(
            caller, path, None, engine_headers(caller), request.path_params.get("model", "")
        )
    )
    headers = {name: value for name, value in response.headers.items() if name.lower() not in _HOP_HEADERS}
    headers[HELD_HEADER] = str(round(1000 * response.held_s))
    pieces = response.pieces
    if response.content_type == sse.CONTENT_TYPE:
        pieces = await admitted.cleanup.enter_async_context(aclosing(_whole_events(pieces, admitted.watch)))
    return Streamed(b"", pieces, headers, response.status)


async def _whole_events(pieces: AsyncIterator[bytes], watch: Watch) -> AsyncGenerator[bytes, None]:
    """Only whole events are passed on, so that an error event never follows half of another."""
    framer = sse.Framer()
    try:
        async for piece in pieces:
            if events := framer.whole_events(piece):
                yield events
        yield bytes(framer.pending)
    except AgentMemError as error:
        yield pass_through_error(watch.note_error(error))
