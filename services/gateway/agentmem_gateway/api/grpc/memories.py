"""The methods for memories, which are part of the public `GatewayService`."""

from collections.abc import AsyncIterator

from agentmem_gateway.api.gate import Gate
from agentmem_gateway.api.grpc.calls import Context, admitted, send_headers
from agentmem_gateway.api.grpc.operations import unary
from agentmem_gateway.api.operations import Handler
from agentmem_gateway.memory.consolidation.consolidator import Consolidator
from agentmem_gateway.memory.operations import Memories
from agentmem_kv.v1 import gateway_pb2
from agentmem_kv.v1 import memory_pb2 as pb

GATEWAY_SERVICE = gateway_pb2.DESCRIPTOR.services_by_name["GatewayService"]


class MemoryMethods:
    def __init__(self, gate: Gate, memories: Memories, consolidator: Consolidator) -> None:
        self._gate, self._memories = gate, memories
        handlers: dict[str, Handler] = {
            "CreateMemory": lambda caller, request: memories.create(caller, request.memory),
            "GetMemory": lambda caller, request: memories.get(caller, request.id),
            "UpdateMemory": lambda caller, request: memories.update(caller, request.memory, request.fields),
            "DeleteMemory": lambda caller, request: memories.delete(caller, request.id),
            "ListMemories": memories.page,
            "ImportMemories": lambda caller, request: memories.import_(caller, request.memories),
            "ListMemoryEvents": memories.events,
            "ConsolidateMemories": consolidator.run_now,
            "EvictMemories": memories.evict,
        }
        for name, handler in handlers.items():
            setattr(self, name, unary(gate, GATEWAY_SERVICE.methods_by_name[name], handler))

    async def SearchMemories(
        self, request: pb.SearchMemoriesRequest, context: Context
    ) -> pb.SearchMemoriesResponse:
        async with admitted(self._gate, "SearchMemories", context, request.ByteSize()) as (caller, watch):
            found = await self._memories.search(caller, request, watch.degraded)
            await send_headers(context, watch, watch.report_headers())
            return found

    async def ExportMemories(
        self, request: pb.ExportMemoriesRequest, context: Context
    ) -> AsyncIterator[pb.ExportMemoriesResponse]:
        async with admitted(self._gate, "ExportMemories", context, request.ByteSize()) as (caller, _):
            async for page in self._memories.export(caller, request.scope):
                yield pb.ExportMemoriesResponse(memories=page)
