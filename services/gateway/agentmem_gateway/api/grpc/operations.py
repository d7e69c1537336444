"""The gRPC services of the operations in `api/operations.py`."""

from collections.abc import Awaitable, Callable, Sequence
from operator import methodcaller
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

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
    read, write = request_type(method.name).FromString, methodcaller("SerializeToString")
    return grpc.unary_unary_rpc_method_handler(unary(gate, method, handler), read, write)


def unary(gate: Gate, method: MethodDescriptor, handler: Handler) -> Callable[..., Awaitable[Message]]:
    """If the response only holds a memory, the handler may give that memory."""

    async def serve(request: Message, context: Context) -> Message:
        service = method.containing_service.name
        response: Any = GetMessageClass(method.output_type)
        async with admitted(gate, method.name, context, request.ByteSize(), service) as (caller, _):
            answer = await handler(caller, request)
            return answer if type(answer) is response else response(memory=answer)

    return serve
