"""The routes that run the pipeline: one for each wire, and the preview of a prompt."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from functools import partial

from starlette.responses import Response

from agentmem_gateway.api.rest.endpoint import Admitted, Endpoint, Streamed, json_response
from agentmem_gateway.api.watch import Watch
from agentmem_gateway.reply.pipeline import Pipeline, Turn
from agentmem_gateway.wire import sse
from agentmem_gateway.wire.chat.wire import CHAT
from agentmem_gateway.wire.json_body import parse_json
from agentmem_gateway.wire.protocol import Wire
from agentmem_gateway.wire.routes import WIRES
from agentmem_kv.text import JsonObject

_STREAM_HEADERS = {
    "content-type": f"{sse.CONTENT_TYPE}; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
}


def endpoints(pipeline: Pipeline) -> list[Endpoint]:
    return [
        *(
            Endpoint(["POST"], wire.path, partial(_reply, pipeline, wire), write_error=wire.write_error)
            for wire in WIRES
        ),
        Endpoint(["POST"], "/v1/assemble", partial(_preview, pipeline)),
    ]


async def _reply(pipeline: Pipeline, wire: Wire, admitted: Admitted) -> Response:
    request, watch = wire.read_request(parse_json(admitted.content)), admitted.watch
    turn = Turn(pipeline, admitted.caller, request, watch.degraded)
    watch.follow(turn.result)
    payloads = await admitted.cleanup.enter_async_context(aclosing(turn.run()))
    if not request.stream:
        (reply,) = [payload async for payload in payloads]
        return json_response(reply, headers=watch.report_headers(turn.token_counts))
    # The headers wait for the first event, so that a refusal can keep its HTTP status.
    first = await anext(payloads, None)
    rest = await admitted.cleanup.enter_async_context(aclosing(_events(wire, payloads, watch)))
    headers = _STREAM_HEADERS | watch.report_headers(turn.token_counts)
    return Streamed(wire.write_event(first) if first else b"", rest, headers)


async def _events(
    wire: Wire, payloads: AsyncIterator[JsonObject], watch: Watch
) -> AsyncGenerator[bytes, None]:
    try:
        async for payload in payloads:
            yield wire.write_event(payload)
    except Exception as error:
        yield wire.write_event(wire.write_error(watch.note_error(error)))
    yield wire.stream_end


async def _preview(pipeline: Pipeline, admitted: Admitted) -> Response:
    request, watch = CHAT.read_request(parse_json(admitted.content)), admitted.watch
    preview = await Turn(pipeline, admitted.caller, request, watch.degraded).preview()
    answer = {
        "request": preview.body,
        "tokens_before": preview.tokens_before,
        "tokens_after": preview.tokens_after,
        "references": preview.references,
        "degraded": sorted(watch.degraded),
    }
    return json_response(answer, headers=watch.report_headers((preview.tokens_before, preview.tokens_after)))
