"""The KV monitor's client."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from agentmem_gateway.backend import Backend
from agentmem_kv.internal.v1 import kv_monitor_pb2 as pb
from agentmem_kv.internal.v1.kv_monitor_pb2_grpc import KvMonitorServiceStub
from agentmem_kv.settings import Settings
from agentmem_kv.v1.kv_pb2 import KvQuery, KvReport

# Long enough for the monitor to give up on each of an engine's three sources.
_TIMEOUT_S = 20.0
# Each monitor has a history of its own, so a window must be asked of the one that began it.
_ALWAYS_THE_SAME = b"monitor"


class Monitor:
    def __init__(self, settings: Settings) -> None:
        self.backend = Backend("kv_monitor", settings, lambda channel: KvMonitorServiceStub(channel))

    async def report(self, query: KvQuery) -> KvReport:
        request = pb.GetWindowRequest(query=query)
        return (
            await self.backend.call(lambda stub: stub.GetWindow, request, _TIMEOUT_S, _ALWAYS_THE_SAME)
        ).report

    async def watch(self) -> AsyncGenerator[KvReport, None]:
        async with aclosing(
            self.backend.stream(lambda stub: stub.Watch, pb.WatchRequest(), None)
        ) as responses:
            async for response in responses:
                yield response.report

    async def blocks(self, response_ids: Sequence[str]) -> dict[str, pb.RequestBlocks]:
        request = pb.GetRequestBlocksRequest(response_ids=response_ids)
        return dict(
            (await self.backend.call(lambda stub: stub.GetRequestBlocks, request, _TIMEOUT_S)).requests
        )
