"""The routes for stored responses."""

from functools import partial

from starlette.responses import Response

from agentmem_gateway.api.rest.endpoint import Admitted, Endpoint, json_response
from agentmem_gateway.conversation.checks import refuse
from agentmem_gateway.responses.reading import Responses

_LISTED = 20


def endpoints(responses: Responses) -> list[Endpoint]:
    return [
        Endpoint(["GET", "DELETE"], "/v1/responses/{id}", partial(_one, responses)),
        Endpoint(["GET"], "/v1/responses/{id}/input_items", partial(_input_items, responses)),
    ]


async def _one(responses: Responses, admitted: Admitted) -> Response:
    request = admitted.request
    if request.query_params.get("stream", "false").lower() != "false":
        refuse("stream", "is not supported here: a stored response is complete")
    operation = responses.delete if request.method == "DELETE" else responses.get
    return json_response(await operation(admitted.caller, request.path_params["id"]))


async def _input_items(responses: Responses, admitted: Admitted) -> Response:
    query, id_, limit = (
        admitted.request.query_params,
        admitted.request.path_params["id"],
        admitted.number("limit"),
    )
    return json_response(
        await responses.input_items(
            admitted.caller,
            id_,
            query.get("order", "desc"),
            query.get("after", ""),
            _LISTED if limit is None else limit,
        )
    )
