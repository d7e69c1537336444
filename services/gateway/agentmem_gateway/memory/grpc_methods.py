"""The public gRPC methods for memories."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeAlias

import grpc

from agentmem_gateway.caller import Caller
from agentmem_gateway.gateway import Gateway
from agentmem_kv.v1 import memory_pb2 as pb

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"


class MemoryMethods:
    _gateway: Gateway
    _admitted: Callable[..., AbstractAsyncContextManager[Caller]]

    async def CreateMemory(
        self, request: pb.CreateMemoryRequest, context: Context
    ) -> pb.CreateMemoryResponse:
        async with self._admitted("CreateMemory", context, request.ByteSize()) as caller:
            return pb.CreateMemoryResponse(memory=await self._gateway.memories.create(caller, request.memory))

    async def GetMemory(self, request: pb.GetMemoryRequest, context: Context) -> pb.GetMemoryResponse:
        async with self._admitted("GetMemory", context, request.ByteSize()) as caller:
            return pb.GetMemoryResponse(memory=await self._gateway.memories.get(caller, request.id))

    async def UpdateMemory(
        self, request: pb.UpdateMemoryRequest, context: Context
    ) -> pb.UpdateMemoryResponse:
        async with self._admitted("UpdateMemory", context, request.ByteSize()) as caller:
            return pb.UpdateMemoryResponse(
                memory=await self._gateway.memories.update(caller, request.memory, request.fields)
            )

    async def DeleteMemory(
        self, request: pb.DeleteMemoryRequest, context: Context
    ) -> pb.DeleteMemoryResponse:
        async with self._admitted("DeleteMemory", context, request.ByteSize()) as caller:
            await self._gateway.memories.delete(caller, request.id)
            return pb.DeleteMemoryResponse()

    async def SearchMemories(
        self, request: pb.SearchMemoriesRequest, context: Context
    ) -> pb.SearchMemoriesResponse:
        async with self._admitted("SearchMemories", context, request.ByteSize()) as caller:
            found = await self._gateway.memories.search(caller, request)
            await context.send_initial_metadata(tuple(caller.degraded_header().items()))
            return found

    async def ListMemories(
        self, request: pb.ListMemoriesRequest, context: Context
    ) -> pb.ListMemoriesResponse:
        async with self._admitted("ListMemories", context, request.ByteSize()) as caller:
            return await self._gateway.memories.page(caller, request)

    async def ExportMemories(
        self, request: pb.ExportMemoriesRequest, context: Context
    ) -> AsyncIterator[pb.ExportMemoriesResponse]:
        async with self._admitted("ExportMemories", context, request.ByteSize()) as caller:
            async for page in self._gateway.memories.export(caller, request.scope):
                yield pb.ExportMemoriesResponse(memories=page)

    async def ImportMemories(
        self, request: pb.ImportMemoriesRequest, context: Context
    ) -> pb.ImportMemoriesResponse:
        async with self._admitted("ImportMemories", context, request.ByteSize()) as caller:
            return await self._gateway.memories.import_(caller, request.memories)

    async def ListMemoryEvents(
        self, request: pb.ListMemoryEventsRequest, context: Context
    ) -> pb.ListMemoryEventsResponse:
        async with self._admitted("ListMemoryEvents", context, request.ByteSize()) as caller:
            return await self._gateway.memories.events(caller, request)
