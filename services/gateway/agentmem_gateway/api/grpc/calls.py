"""One gRPC call: admitted, watched, and given a status if it fails."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, TypeAlias

import grpc

from agentmem_gateway.api.gate import Gate
from agentmem_gateway.api.watch import Watch
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.wire.errors import EngineRefusal
from agentmem_kv import rpc
from agentmem_kv.errors import AgentMemError, Overloaded, Unavailable

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"
# Clients refuse trailers past 8 kB, and a binary value grows by a third in base64.
_ENGINE_BODY_BYTES = 3000
_ENGINE_STATUS = {
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.NOT_FOUND,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
    500: grpc.StatusCode.INTERNAL,
    501: grpc.StatusCode.UNIMPLEMENTED,
    504: grpc.StatusCode.DEADLINE_EXCEEDED,
}


@asynccontextmanager
async def admitted(
    gate: Gate, method: str, context: Context, size_bytes: int = 0, service: str = "GatewayService"
) -> AsyncIterator[tuple[Caller, Watch]]:
    metadata = {name: value for name, value in context.invocation_metadata() or () if isinstance(value, str)}
    watch = gate.watch(f"{service}/{method}", metadata, traced=not method.endswith("Kv"))
    try:
        caller = await gate.admit(metadata, watch.id)
        with gate.capacity.place(caller.tenant) as take:
            take(size_bytes)
            await gate.capacity.turn_to_parse(caller.tenant, size_bytes)
            yield caller, watch
        watch.note_answered(200)
    except Exception as error:
        await _abort(context, watch.note_error(error), watch.id_headers())
    finally:
        watch.finish()


async def send_headers(context: Context, watch: Watch, headers: Mapping[str, str]) -> None:
    await context.send_initial_metadata(tuple({**headers, **watch.id_headers()}.items()))


async def _abort(context: Context, error: AgentMemError, ids: dict[str, str]) -> None:
    status, trailers = error.grpc_status, dict[str, str | bytes](ids)
    if isinstance(error, EngineRefusal):
        fallback = grpc.StatusCode.INVALID_ARGUMENT if error.status < 500 else grpc.StatusCode.UNAVAILABLE
        status = _ENGINE_STATUS.get(error.status, fallback)
        trailers["x-agentmem-engine-status"] = str(error.status)
        trailers["x-agentmem-engine-body-bin"] = error.content[:_ENGINE_BODY_BYTES]
    elif isinstance(error, Unavailable | Overloaded):
        trailers["retry-after"] = str(error.retry_after_s) if isinstance(error, Overloaded) else "1"
    await context.abort(status, rpc.printable(error.message), tuple(trailers.items()))
