"""The KV monitor's client."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import AbstractContextManager, aclosing
from typing import TypeAlias

import grpc

from agentmem_gateway.clients.backend import Backend
from agentmem_gateway.clients.replicas import Replicas
from agentmem_kv.internal.v1 import kv_monitor_pb2 as pb
from agentmem_kv.internal.v1.kv_monitor_pb2_grpc import KvMonitorServiceStub
from agentmem_kv.v1.kv_pb2 import KvQuery, KvReport

PART = "kv_monitor"
# Long enough for the monitor to give up on each of an engine's three sources.
_TIMEOUT_S = 20.0
# Each monitor replica has its own history and its own seats, so all gateways use the same replica.
_ALWAYS_THE_SAME = b"monitor"
Exchange: TypeAlias = "grpc.aio.StreamStreamCall[pb.TakeTurnsRequest, pb.TakeTurnsResponse]"


class Monitor:
    def __init__(self, replicas: Replicas) -> None:
        self._backend = Backend(replicas, lambda channel: KvMonitorServiceStub(channel))

    async def report(self, query: KvQuery) -> KvReport:
        request = pb.GetWindowRequest(query=query)
        return (
            await self._backend.call(lambda stub: stub.GetWindow, request, _TIMEOUT_S, _ALWAYS_THE_SAME)
        ).report

    async def watch(self) -> AsyncGenerator[KvReport, None]:
        async with aclosing(
            self._backend.stream(lambda stub: stub.Watch, pb.WatchRequest(), None)
        ) as responses:
            async for response in responses:
                yield response.report

    def take_turns(self) -> "AbstractContextManager[Exchange]":
        return self._backend.exchange(lambda stub: stub.TakeTurns, _ALWAYS_THE_SAME)

    async def set_drained(self, request: pb.SetDrainedRequest) -> pb.SetDrainedResponse:
        return await self._backend.call(lambda stub: stub.SetDrained, request, _TIMEOUT_S, _ALWAYS_THE_SAME)

    async def blocks(self, response_ids: Sequence[str]) -> dict[str, pb.RequestBlocks]:
        request = pb.GetRequestBlocksRequest(response_ids=response_ids)
        return dict(
            (await self._backend.call(lambda stub: stub.GetRequestBlocks, request, _TIMEOUT_S)).requests
        )
