"""The public gRPC service, with health checks and reflection."""

from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing
from typing import cast

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from agentmem_gateway.access.passing import Passage
from agentmem_gateway.api.gate import Gate
from agentmem_gateway.api.grpc import chat_messages
from agentmem_gateway.api.grpc.calls import Context, admitted, send_headers
from agentmem_gateway.api.grpc.memories import GATEWAY_SERVICE, MemoryMethods
from agentmem_gateway.engines.operations import Engines
from agentmem_gateway.memory.consolidation.consolidator import Consolidator
from agentmem_gateway.memory.operations import Memories
from agentmem_gateway.originals.access import Originals
from agentmem_gateway.originals.erasure import Eraser
from agentmem_gateway.reply.pipeline import Pipeline, Turn
from agentmem_gateway.responses.keeping import Keeper
from agentmem_gateway.wire.json_body import MAX_REQUEST_BYTES
from agentmem_gateway.wire.responses.wire import RESPONSES
from agentmem_gateway.wire.routes import FORWARDED_PATHS
from agentmem_kv import rpc
from agentmem_kv.errors import InvalidRequest
from agentmem_kv.v1 import chat_pb2
from agentmem_kv.v1 import gateway_pb2 as pb
from agentmem_kv.v1 import gateway_pb2_grpc as pb_grpc

_SERVICE = GATEWAY_SERVICE.full_name


class Servicer(MemoryMethods):
    def __init__(
        self,
        gate: Gate,
        pipeline: Pipeline,
        originals: Originals,
        eraser: Eraser,
        engines: Engines,
        memories: Memories,
        consolidator: Consolidator,
        passage: Passage,
        keeper: Keeper,
    ) -> None:
        super().__init__(gate, memories, consolidator)
        self._pipeline, self._upstream, self._passage = pipeline, pipeline.upstream, passage
        self._keeper = keeper
        self._originals, self._eraser, self._engines = originals, eraser, engines

    async def _replies(
        self, method: str, request: chat_pb2.ChatRequest, context: Context, *, stream: bool
    ) -> AsyncIterator[chat_pb2.Completion]:
        async with admitted(self._gate, method, context, request.ByteSize()) as (caller, watch):
            watch.note_asks_for_reply(caller)
            turn = Turn(
                self._pipeline, caller, chat_messages.read_request(request, stream=stream), watch.degraded
            )
            watch.follow(turn.result)
            is_first = True
            async with aclosing(turn.run()) as payloads:
                async for payload in payloads:
                    if is_first:
                        is_first = False
                        await send_headers(
                            context, watch, watch.report_headers(turn.token_counts) | turn.headers
                        )
                    yield chat_messages.completion_to_proto(payload)

    async def ChatCompletion(
        self, request: pb.ChatCompletionRequest, context: Context
    ) -> pb.ChatCompletionResponse:
        replies = self._replies("ChatCompletion", request.request, context, stream=False)
        (completion,) = [reply async for reply in replies]
        return pb.ChatCompletionResponse(completion=completion)

    async def StreamChatCompletion(
        self, request: pb.StreamChatCompletionRequest, context: Context
    ) -> AsyncIterator[pb.StreamChatCompletionResponse]:
        async for chunk in self._replies("StreamChatCompletion", request.request, context, stream=True):
            yield pb.StreamChatCompletionResponse(chunk=chunk)

    async def Assemble(self, request: pb.AssembleRequest, context: Context) -> pb.AssembleResponse:
        async with admitted(self._gate, "Assemble", context, request.ByteSize()) as (caller, watch):
            read = chat_messages.read_request(request.request, stream=False)
            preview = await Turn(self._pipeline, caller, read, watch.degraded).preview()
            await send_headers(
                context, watch, watch.report_headers((preview.tokens_before, preview.tokens_after))
            )
            return pb.AssembleResponse(
                request=chat_messages.request_to_proto(preview.body),
                tokens_before=preview.tokens_before,
                tokens_after=preview.tokens_after,
                references=preview.references,
                degraded=sorted(watch.degraded),
            )

    async def GetReference(
        self, request: pb.GetReferenceRequest, context: Context
    ) -> AsyncIterator[pb.GetReferenceResponse]:
        async with admitted(self._gate, "GetReference", context) as (caller, _):
            async for piece in self._originals.read(caller, request.reference):
                yield pb.GetReferenceResponse(data=piece)

    async def DeleteReference(
        self, request: pb.DeleteReferenceRequest, context: Context
    ) -> pb.DeleteReferenceResponse:
        async with admitted(self._gate, "DeleteReference", context) as (caller, _):
            await self._eraser.delete_original(caller, request.reference)
            return pb.DeleteReferenceResponse()

    async def DeleteConversation(
        self, request: pb.DeleteConversationRequest, context: Context
    ) -> pb.DeleteConversationResponse:
        async with admitted(self._gate, "DeleteConversation", context) as (caller, _):
            await self._eraser.delete_conversation(caller, request.id)
            return pb.DeleteConversationResponse()

    async def DeleteTenant(
        self, request: pb.DeleteTenantRequest, context: Context
    ) -> pb.DeleteTenantResponse:
        async with admitted(self._gate, "DeleteTenant", context) as (caller, _):
            await self._eraser.delete_tenant(caller)
            return pb.DeleteTenantResponse()

    async def ListModels(self, request: pb.ListModelsRequest, context: Context) -> pb.ListModelsResponse:
        async with admitted(self._gate, "ListModels", context):
            listing = await self._upstream.pool.models()
            return pb.ListModelsResponse(models=map(chat_messages.model_to_proto, listing.get("data") or ()))

    async def Forward(
        self, request: pb.ForwardRequest, context: Context
    ) -> AsyncIterator[pb.ForwardResponse]:
        async with admitted(self._gate, "Forward", context, request.ByteSize()) as (caller, _):
            if request.path not in FORWARDED_PATHS:
                raise InvalidRequest(f"'path' must be one of {', '.join(FORWARDED_PATHS)}", param="path")
            content = request.body_json.encode()
            if request.path == RESPONSES.path:
                content = await self._keeper.for_passing(caller, content)
            async with self._passage.post(caller, request.path, content) as response:
                yield pb.ForwardResponse(
                    status=response.status, content_type=response.headers.get("content-type", "")
                )
                async for piece in response.pieces:
                    for chunk in rpc.chunks(piece):
                        yield pb.ForwardResponse(data=chunk)

    async def GetKv(self, request: pb.GetKvRequest, context: Context) -> pb.GetKvResponse:
        async with admitted(self._gate, "GetKv", context) as (caller, _):
            return pb.GetKvResponse(report=await self._engines.report(caller, request.query))

    async def WatchKv(
        self, request: pb.WatchKvRequest, context: Context
    ) -> AsyncIterator[pb.WatchKvResponse]:
        async with (
            admitted(self._gate, "WatchKv", context) as (caller, _),
            aclosing(self._engines.watch(caller)) as reports,
        ):
            async for report in reports:
                yield pb.WatchKvResponse(report=report)


async def create_server(servicer: Servicer, others: Mapping[str, grpc.GenericRpcHandler]) -> grpc.aio.Server:
    options = dict(rpc.SERVER_OPTIONS) | {"grpc.max_receive_message_length": MAX_REQUEST_BYTES}
    server = grpc.aio.server(options=list(options.items()))
    pb_grpc.add_GatewayServiceServicer_to_server(cast(pb_grpc.GatewayServiceServicer, servicer), server)
    checker = health.aio.HealthServicer()
    server.add_generic_rpc_handlers([*others.values()])
    for service in (_SERVICE, *others):
        await checker.set(service, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    reflection.enable_server_reflection(
        [_SERVICE, *others, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    return server
