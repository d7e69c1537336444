"""The routes that read and delete what a tenant has stored."""

from functools import partial

from starlette.responses import Response

from agentmem_gateway.api.rest.endpoint import Admitted, Endpoint, Streamed
from agentmem_gateway.originals.access import Originals
from agentmem_gateway.originals.erasure import Eraser

# An original is a tool's output, so a browser must never run it.
_INERT_TEXT = {
    "content-type": "text/plain; charset=utf-8",
    "x-content-type-options": "nosniff",
    "content-security-policy": "sandbox",
    "cache-control": "no-store",
}


def endpoints(originals: Originals, eraser: Eraser) -> list[Endpoint]:
    return [
        Endpoint(["GET", "DELETE"], "/v1/refs/{reference:path}", partial(_reference, originals, eraser)),
        Endpoint(["DELETE"], "/v1/conversations/{id}", partial(_conversation, eraser)),
        Endpoint(["DELETE"], "/v1/tenant", partial(_tenant, eraser)),
    ]


async def _reference(originals: Originals, eraser: Eraser, admitted: Admitted) -> Response:
    reference = admitted.request.path_params["reference"]
    if admitted.request.method == "DELETE":
        await eraser.delete_original(admitted.caller, reference)
        return Response(status_code=204)
    pieces = originals.read(admitted.caller, reference)
    return Streamed(await anext(pieces), pieces, _INERT_TEXT)


async def _conversation(eraser: Eraser, admitted: Admitted) -> Response:
    await eraser.delete_conversation(admitted.caller, admitted.request.path_params["id"])
    return Response(status_code=204)


async def _tenant(eraser: Eraser, admitted: Admitted) -> Response:
    await eraser.delete_tenant(admitted.caller)
    return Response(status_code=204)
