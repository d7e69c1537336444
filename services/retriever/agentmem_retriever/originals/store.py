"""What a request needs from the store. A read that a replica leaves unanswered goes to the next."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

from agentmem_kv import rpc
from agentmem_kv.features import envelope
from agentmem_kv.internal.v1 import memory_store_pb2 as pb
from agentmem_kv.internal.v1.features_pb2_grpc import FeatureServiceStub
from agentmem_kv.internal.v1.segment_store_pb2 import GetOriginalRequest
from agentmem_kv.internal.v1.segment_store_pb2_grpc import SegmentStoreServiceStub
from agentmem_kv.settings import Settings
from agentmem_kv.text import decode

Answer = TypeVar("Answer")
Response = TypeVar("Response", bound=Message)
_TIMEOUT_S = 10.0
# For some milliseconds after a connection has broken, gRPC still sends calls down it.
_PAUSES_S = (0.02, 0.1)


class Store:
    def __init__(self, channel: grpc.Channel, settings: Settings) -> None:
        self._stub = SegmentStoreServiceStub(channel)
        self._features, self._settings = FeatureServiceStub(channel), settings

    def original(self, tenant: str, digest: str) -> str:
        request = GetOriginalRequest(tenant=tenant, prefix=digest)
        return decode(
            _read(lambda: b"".join(each.data for each in self._stub.GetOriginal(request, **self._options())))
        )

    def perform(self, tenant: str, request: Message, response: type[Response]) -> Response:
        """One of a feature's operations."""
        wrapped = envelope(pb.Actor(tenant=tenant), request)
        return response.FromString(_read(lambda: self._features.Perform(wrapped, **self._options())).response)

    def count_uses(self, tenant: str, ids: Sequence[str]) -> None:
        """Tried once, since a second try might count twice. No search fails for want of a count."""
        wrapped = envelope(pb.Actor(tenant=tenant), pb.UseMemoriesRequest(ids=ids, count=True))
        with suppress(grpc.RpcError):
            self._features.Perform(wrapped, **self._options())

    def _options(self) -> dict[str, Any]:
        return {"timeout": _TIMEOUT_S, "metadata": rpc.metadata(self._settings)}


def _read(attempt: Callable[[], Answer]) -> Answer:
    """gRPC's own retries would not do: they end with a stream's first piece."""
    with rpc.calling("segment_store"):
        for pause_s in _PAUSES_S:
            try:
                return attempt()
            except grpc.RpcError as error:
                if rpc.was_answered(error) or error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                    raise
            time.sleep(pause_s)
        return attempt()
