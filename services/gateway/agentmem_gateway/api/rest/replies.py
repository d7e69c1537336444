"""The routes that run the pipeline: one for each wire, and the preview and the count of a prompt."""

from contextlib import aclosing
from dataclasses import replace
from functools import partial

from starlette.responses import Response

from agentmem_gateway.access.passing import Passage
from agentmem_gateway.api.rest import pass_through
from agentmem_gateway.api.rest.endpoint import Admitted, Endpoint, json_response
from agentmem_gateway.api.rest.events import EventStream
from agentmem_gateway.reply.engine_calls import engine_headers
from agentmem_gateway.reply.pipeline import Pipeline, Turn
from agentmem_gateway.responses.keeping import Expanded, Keeper
from agentmem_gateway.wire.chat.wire import CHAT
from agentmem_gateway.wire.json_body import parse_json
from agentmem_gateway.wire.protocol import Wire
from agentmem_gateway.wire.responses.wire import RESPONSES
from agentmem_gateway.wire.routes import WIRES
from agentmem_kv.text import dump_json


def endpoints(pipeline: Pipeline, passage: Passage, keeper: Keeper) -> list[Endpoint]:
    return [
        *(
            Endpoint(
                ["POST"],
                path,
                partial(handler, pipeline, wire),
                write_error=wire.write_error,
                asks_for_reply=path == wire.path,
            )
            for wire in WIRES
            for path, handler in ((wire.path, partial(_reply, passage, keeper)), (wire.count_path, _count))
            if path
        ),
        Endpoint(["POST"], "/v1/assemble", partial(_preview, pipeline)),
        Endpoint(["GET"], "/v1/window", partial(_window, pipeline)),
    ]


async def _reply(
    passage: Passage, keeper: Keeper, pipeline: Pipeline, wire: Wire, admitted: Admitted
) -> Response:
    body, caller, watch = parse_json(admitted.content), admitted.caller, admitted.watch
    if reason := wire.why_passed_through(body):
        pass_through.note_unassembled(reason)
        admitted = replace(admitted, content=await keeper.for_passing(caller, admitted.content))
        response = await pass_through.forward(pipeline.upstream, passage, admitted)
        response.headers["x-agentmem-passed-through"] = reason
        return response
    expanded = await keeper.expand(caller, body) if wire is RESPONSES else Expanded(body, {})
    request = wire.read_request(expanded.body)
    turn = Turn(pipeline, caller, request, watch.degraded)
    watch.follow(turn.result)
    payloads = turn.run()
    if expanded.names:
        payloads = keeper.keeping(caller, expanded, payloads, lambda: turn.conversation_id, watch.degraded)
    await admitted.cleanup.enter_async_context(aclosing(payloads))
    if request.stream:
        return EventStream(wire, turn, payloads, expanded.named, watch, pipeline.settings.keep_alive_s)
    (reply,) = [payload async for payload in payloads]
    return json_response(
        expanded.named(reply), headers=watch.report_headers(turn.token_counts) | turn.headers
    )


async def _count(pipeline: Pipeline, wire: Wire, admitted: Admitted) -> Response:
    """The engine counts the prompt that it would get."""
    request, caller = wire.read_request(parse_json(admitted.content)), admitted.caller
    preview = await Turn(pipeline, caller, request, admitted.watch.degraded).preview(saves=False)
    content = dump_json(preview.body).encode()
    pool = pipeline.upstream.pool
    engine = pool.engines[pool.usable(request.model)[0]]
    async with engine.open(wire.count_path, content, engine_headers(caller)) as counted:
        headers = admitted.watch.report_headers((preview.tokens_before, preview.tokens_after))
        return Response(await counted.read(), counted.status, headers, "application/json")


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


async def _window(pipeline: Pipeline, admitted: Admitted) -> Response:
    model = await pipeline.catalog.lookup(
        admitted.caller.model or admitted.request.query_params.get("model", "")
    )
    return json_response(
        {"model": model.name, "window_tokens": model.window_tokens or pipeline.settings.context_budget}
    )
