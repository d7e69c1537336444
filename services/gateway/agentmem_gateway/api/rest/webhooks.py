"""The route that passes a webhook checkpoint. Senders cannot set a key, so its path is the secret."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from agentmem_gateway.api.rest.endpoint import error_response
from agentmem_gateway.teamwork.operations import Teamwork
from agentmem_kv.errors import AgentMemError


def route(teamwork: Teamwork) -> Route:
    async def respond(request: Request) -> Response:
        """The body is not read."""
        try:
            await teamwork.pass_webhook(*(request.path_params[name] for name in ("tenant", "id", "secret")))
        except AgentMemError as error:
            return error_response(error)
        return Response(status_code=204)

    return Route("/v1/webhooks/{tenant}/{id}/{secret}", respond, methods=["POST"])
