"""The private service through which a feature's operations reach the store and the retriever."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, get_type_hints

import grpc
from google.protobuf.message import Message
from opentelemetry import trace

from agentmem_kv.errors import Unavailable
from agentmem_kv.internal.v1.features_pb2 import PerformRequest, PerformResponse
from agentmem_kv.internal.v1.features_pb2_grpc import (
    FeatureServiceServicer,
    add_FeatureServiceServicer_to_server,
)
from agentmem_kv.internal.v1.memory_store_pb2 import Actor

State = TypeVar("State")
# Its last parameter is named `request`, and that parameter's type names the operation.
Operation = Callable[[State, Actor, Any], Message]


def envelope(actor: Actor, request: Message) -> PerformRequest:
    packed = PerformRequest(actor=actor)
    packed.request.Pack(request)
    return packed


def serve(server: grpc.Server, state: State, operations: Iterable[Operation[State]]) -> None:
    kinds = {operation: get_type_hints(operation)["request"] for operation in operations}
    by_name = {kind.DESCRIPTOR.full_name: (kind, operation) for operation, kind in kinds.items()}

    class Servicer(FeatureServiceServicer):
        def Perform(self, request: PerformRequest, context: grpc.ServicerContext) -> PerformResponse:
            if (name := request.request.TypeName()) not in by_name:
                raise Unavailable(f"It does not know {name}. Upgrade all services to one release")
            trace.get_current_span().set_attribute("agentmem.operation", name)
            kind, operation = by_name[name]
            response = operation(state, request.actor, kind.FromString(request.request.value))
            return PerformResponse(response=response.SerializeToString())

    add_FeatureServiceServicer_to_server(Servicer(), server)
