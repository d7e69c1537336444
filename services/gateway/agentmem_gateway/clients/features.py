"""The client for a feature's operations in the store or the retriever."""

from typing import TypeVar

from google.protobuf.message import Message

from agentmem_gateway.clients.backend import Backend
from agentmem_gateway.clients.replicas import Replicas
from agentmem_kv.features import envelope
from agentmem_kv.internal.v1.features_pb2_grpc import FeatureServiceStub
from agentmem_kv.internal.v1.memory_store_pb2 import Actor

Answer = TypeVar("Answer", bound=Message)
_TIMEOUT_S = 10.0


class Features:
    """An operation may be sent twice, so each must be safe to repeat."""

    def __init__(self, replicas: Replicas) -> None:
        self._backend = Backend(replicas, lambda channel: FeatureServiceStub(channel))

    async def perform(
        self,
        actor: Actor,
        request: Message,
        response: type[Answer],
        timeout_s: float = _TIMEOUT_S,
        key: bytes | None = None,
    ) -> Answer:
        performed = await self._backend.call(
            lambda stub: stub.Perform, envelope(actor, request), timeout_s, key
        )
        return response.FromString(performed.response)
