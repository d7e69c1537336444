"""The public gRPC methods for memories."""

from collections.abc import AsyncIterator

from agentmem_gateway.api.gate import Gate
from agentmem_gateway.api.grpc.calls import Context, admitted, send_headers
from agentmem_gateway.memory.consolidation.consolidator import Consolidator
from agentmem_gateway.memory.operations import Memories
from agentmem_kv.v1 import memory_pb2 as pb


class MemoryMethods:
    def __init__(self, gate: Gate, memories: Memories, consolidator: Consolidator) -> None:
        self._gate, self._memories, self._consolidator = gate, memories, consolidator

    async def CreateMemory(
        self, request: pb.CreateMemoryRequest, context: Context
    ) -> pb.CreateMemoryResponse:
        async with admitted(self._gate, "CreateMemory", context, request.ByteSize()) as (caller, _):
            return pb.CreateMemoryResponse(memory=await self._memories.create(caller, request.memory))

    async def GetMemory(self, request: pb.GetMemoryRequest, context: Context) -> pb.GetMemoryResponse:
        async with admitted(self._gate, "GetMemory", context, request.ByteSize()) as (caller, _):
            return pb.GetMemoryResponse(memory=await self._memories.get(caller, request.id))

    async def UpdateMemory(
        self, request: pb.UpdateMemoryRequest, context: Context
    ) -> pb.UpdateMemoryResponse:
        async with admitted(self._gate, "UpdateMemory", context, request.ByteSize()) as (caller, _):
            return pb.UpdateMemoryResponse(
                memory=await self._memories.update(caller, request.memory, request.fields)
            )

    async def DeleteMemory(
        self, request: pb.DeleteMemoryRequest, context: Context
    ) -> pb.DeleteMemoryResponse:
        async with admitted(self._gate, "DeleteMemory", context, request.ByteSize()) as (caller, _):
            await self._memories.delete(caller, request.id)
            return pb.DeleteMemoryResponse()

    async def SearchMemories(
        self, request: pb.SearchMemoriesRequest, context: Context
    ) -> pb.SearchMemoriesResponse:
        async with admitted(self._gate, "SearchMemories", context, request.ByteSize()) as (caller, watch):
            found = await self._memories.search(caller, request, watch.degraded)
            await send_headers(context, watch, watch.report_headers())
            return found

    async def ListMemories(
        self, request: pb.ListMemoriesRequest, context: Context
    ) -> pb.ListMemoriesResponse:
        async with admitted(self._gate, "ListMemories", context, request.ByteSize()) as (caller, _):
            return await self._memories.page(caller, request)

    async def ExportMemories(
        self, request: pb.ExportMemoriesRequest, context: Context
    ) -> AsyncIterator[pb.ExportMemoriesResponse]:
        async with admitted(self._gate, "ExportMemories", context, request.ByteSize()) as (caller, _):
            async for page in self._memories.export(caller, request.scope):
                yield pb.ExportMemoriesResponse(memories=page)

    async def ImportMemories(
        self, request: pb.ImportMemoriesRequest, context: Context
    ) -> pb.ImportMemoriesResponse:
        async with admitted(self._gate, "ImportMemories", context, request.ByteSize()) as (caller, _):
            return await self._memories.import_(caller, request.memories)

    async def ListMemoryEvents(
        self, request: pb.ListMemoryEventsRequest, context: Context
    ) -> pb.ListMemoryEventsResponse:
        async with admitted(self._gate, "ListMemoryEvents", context, request.ByteSize()) as (caller, _):
            return await self._memories.events(caller, request)

    async def ConsolidateMemories(
        self, request: pb.ConsolidateMemoriesRequest, context: Context
    ) -> pb.ConsolidateMemoriesResponse:
        async with admitted(self._gate, "ConsolidateMemories", context, request.ByteSize()) as (caller, _):
            return await self._consolidator.run_now(caller, request)

    async def EvictMemories(
        self, request: pb.EvictMemoriesRequest, context: Context
    ) -> pb.EvictMemoriesResponse:
        async with admitted(self._gate, "EvictMemories", context, request.ByteSize()) as (caller, _):
            return await self._memories.evict(caller, request)
