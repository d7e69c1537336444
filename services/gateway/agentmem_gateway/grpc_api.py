"""The public gRPC service."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from agentmem_gateway import protobuf, telemetry
from agentmem_gateway.caller import Caller
from agentmem_gateway.engine import EngineRefusal
from agentmem_gateway.gateway import PASS_THROUGH_PATHS, Gateway
from agentmem_gateway.memory.grpc_methods import MemoryMethods
from agentmem_gateway.request import MAX_REQUEST_BYTES, ChatRequest, check_request
from agentmem_kv import rpc
from agentmem_kv.errors import AgentMemError, InvalidRequest, Overloaded, Unavailable
from agentmem_kv.v1 import chat_pb2
from agentmem_kv.v1 import gateway_pb2 as pb
from agentmem_kv.v1 import gateway_pb2_grpc as pb_grpc

Context = grpc.aio.ServicerContext
_SERVICE = pb.DESCRIPTOR.services_by_name["GatewayService"].full_name
# Clients refuse trailers past 8 kB, and binary values grow by a third in base64.
_ENGINE_BODY_BYTES = 3000
_ENGINE_STATUS = {
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.NOT_FOUND,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
    500: grpc.StatusCode.INTERNAL,
    501: grpc.StatusCode.UNIMPLEMENTED,
    504: grpc.StatusCode.DEADLINE_EXCEEDED,
}


def _chat_request(request: chat_pb2.ChatRequest, *, stream: bool) -> ChatRequest:
    body = protobuf.request_from_proto(request)
    body.pop("stream", None)
    body.pop("stream_options", None)
    return check_request(
        body | {"stream": True, "stream_options": {"include_usage": True}} if stream else body
    )


async def _announce(context: Context[Any, Any], caller: Caller, headers: dict[str, str]) -> None:
    await context.send_initial_metadata(tuple((headers | telemetry.response_headers(caller.record)).items()))


async def _abort(context: Context[Any, Any], error: AgentMemError, ids: dict[str, str]) -> None:
    status, trailers = error.grpc_status, dict[str, str | bytes](ids)
    if isinstance(error, EngineRefusal):
        fallback = grpc.StatusCode.INVALID_ARGUMENT if error.status < 500 else grpc.StatusCode.UNAVAILABLE
        status = _ENGINE_STATUS.get(error.status, fallback)
        trailers["x-agentmem-engine-status"] = str(error.status)
        trailers["x-agentmem-engine-body-bin"] = error.content[:_ENGINE_BODY_BYTES]
    elif isinstance(error, Unavailable | Overloaded):
        trailers["retry-after"] = "1"
    await context.abort(status, rpc.printable(error.message), tuple(trailers.items()))


class Servicer(MemoryMethods, pb_grpc.GatewayServiceServicer):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    @asynccontextmanager
    async def _admitted(
        self, method: str, context: Context[Any, Any], size_bytes: int = 0
    ) -> AsyncIterator[Caller]:
        """Admits and observes the call, and maps errors to a status."""
        metadata = {
            name: value for name, value in context.invocation_metadata() or () if isinstance(value, str)
        }
        record = telemetry.begin(f"GatewayService/{method}", metadata, traced=not method.endswith("Kv"))
        try:
            caller = self._gateway.doorkeeper.admit(metadata, record)
            with self._gateway.capacity.place() as take:
                take(size_bytes)
                yield caller
            record.status = 200
        except Exception as error:
            await _abort(context, telemetry.note_error(record, error), telemetry.response_headers(record))
        finally:
            self._gateway.finish(record)

    async def _replies(
        self, request: chat_pb2.ChatRequest, context: Context[Any, Any], *, stream: bool
    ) -> AsyncIterator[chat_pb2.Completion]:
        async with self._admitted(
            "StreamChatCompletion" if stream else "ChatCompletion", context, request.ByteSize()
        ) as caller:
            chat = await self._gateway.chat(caller, _chat_request(request, stream=stream))
            announced = False
            async with aclosing(chat.replies) as replies:
                async for reply in replies:
                    if not announced:
                        announced = True
                        await _announce(context, caller, chat.headers())
                    yield protobuf.completion_to_proto(reply)

    async def ChatCompletion(
        self, request: pb.ChatCompletionRequest, context: Context[Any, Any]
    ) -> pb.ChatCompletionResponse:
        (completion,) = [each async for each in self._replies(request.request, context, stream=False)]
        return pb.ChatCompletionResponse(completion=completion)

    async def StreamChatCompletion(
        self, request: pb.StreamChatCompletionRequest, context: Context[Any, Any]
    ) -> AsyncIterator[pb.StreamChatCompletionResponse]:
        async for chunk in self._replies(request.request, context, stream=True):
            yield pb.StreamChatCompletionResponse(chunk=chunk)

    async def Assemble(self, request: pb.AssembleRequest, context: Context[Any, Any]) -> pb.AssembleResponse:
        async with self._admitted("Assemble", context, request.ByteSize()) as caller:
            assembly = await self._gateway.assemble(caller, _chat_request(request.request, stream=False))
            await _announce(context, caller, assembly.headers())
            return pb.AssembleResponse(
                request=protobuf.request_to_proto(assembly.body),
                tokens_before=assembly.tokens_before,
                tokens_after=assembly.tokens_after,
                references=assembly.references,
                degraded=sorted(caller.degraded),
            )

    async def GetReference(
        self, request: pb.GetReferenceRequest, context: Context[Any, Any]
    ) -> AsyncIterator[pb.GetReferenceResponse]:
        async with self._admitted("GetReference", context) as caller:
            async for piece in self._gateway.read_reference(caller, request.reference):
                yield pb.GetReferenceResponse(data=piece)

    async def DeleteReference(
        self, request: pb.DeleteReferenceRequest, context: Context[Any, Any]
    ) -> pb.DeleteReferenceResponse:
        async with self._admitted("DeleteReference", context) as caller:
            await self._gateway.delete_reference(caller, request.reference)
            return pb.DeleteReferenceResponse()

    async def DeleteTenant(
        self, request: pb.DeleteTenantRequest, context: Context[Any, Any]
    ) -> pb.DeleteTenantResponse:
        async with self._admitted("DeleteTenant", context) as caller:
            await self._gateway.delete_tenant(caller)
            return pb.DeleteTenantResponse()

    async def ListModels(
        self, request: pb.ListModelsRequest, context: Context[Any, Any]
    ) -> pb.ListModelsResponse:
        async with self._admitted("ListModels", context):
            listing = await self._gateway.engine.models()
            return pb.ListModelsResponse(models=map(protobuf.model_to_proto, listing.get("data") or ()))

    async def Forward(
        self, request: pb.ForwardRequest, context: Context[Any, Any]
    ) -> AsyncIterator[pb.ForwardResponse]:
        async with self._admitted("Forward", context, request.ByteSize()) as caller:
            if request.path not in PASS_THROUGH_PATHS:
                raise InvalidRequest(f"'path' must be one of {', '.join(PASS_THROUGH_PATHS)}", param="path")
            async with self._gateway.upstream.forward(
                caller, request.path, request.body_json.encode()
            ) as response:
                yield pb.ForwardResponse(
                    status=response.status, content_type=response.headers.get("content-type", "")
                )
                async for piece in response.content.iter_chunked(rpc.CHUNK_BYTES):
                    yield pb.ForwardResponse(data=piece)

    async def GetKv(self, request: pb.GetKvRequest, context: Context[Any, Any]) -> pb.GetKvResponse:
        async with self._admitted("GetKv", context) as caller:
            caller.require_admin()
            return pb.GetKvResponse(report=await self._gateway.monitor.report(request.query))

    async def WatchKv(
        self, request: pb.WatchKvRequest, context: Context[Any, Any]
    ) -> AsyncIterator[pb.WatchKvResponse]:
        async with self._admitted("WatchKv", context) as caller:
            caller.require_admin()
            async with aclosing(self._gateway.monitor.watch()) as reports:
                async for report in reports:
                    yield pb.WatchKvResponse(report=report)


async def create_server(gateway: Gateway) -> grpc.aio.Server:
    options = dict(rpc.SERVER_OPTIONS) | {"grpc.max_receive_message_length": MAX_REQUEST_BYTES}
    server = grpc.aio.server(options=list(options.items()))
    pb_grpc.add_GatewayServiceServicer_to_server(Servicer(gateway), server)
    checker = health.aio.HealthServicer()
    await checker.set(_SERVICE, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    reflection.enable_server_reflection([_SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    return server
