"""The gRPC services of the operations in `api/operations.py`."""

from collections.abc import Sequence
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from agentmem_gateway.api.gate import Gate
from agentmem_gateway.api.grpc.calls import Context, admitted
from agentmem_gateway.api.operations import SERVICES, Handler, handler_of, request_type


def services(gate: Gate, handlers: Sequence[object]) -> dict[str, grpc.GenericRpcHandler]:
    return {
        service.full_name: grpc.method_handlers_generic_handler(
            service.full_name,
            {
                method.name: _method(gate, method, handler_of(method.name, handlers))
                for method in service.methods
            },
        )
        for service in SERVICES
    }


def _method(gate: Gate, method: MethodDescriptor, handler: Handler) -> "grpc.RpcMethodHandler[Any, Any]":
    async def serve(request: Message, context: Context) -> bytes:
        service = method.containing_service.name
        async with admitted(gate, method.name, context, request.ByteSize(), service) as (caller, _):
            return (await handler(caller, request)).SerializeToString()

    return grpc.unary_unary_rpc_method_handler(serve, request_type(method.name).FromString)
