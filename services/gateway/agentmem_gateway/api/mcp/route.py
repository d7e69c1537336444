"""The route for MCP."""

import asyncio
from functools import partial

from starlette.responses import Response

from agentmem_gateway.api.local_only import check_same_origin
from agentmem_gateway.api.mcp.tools import Tools
from agentmem_gateway.api.rest.endpoint import Admitted, Endpoint
from agentmem_gateway.conversation.checks import check_choice


def endpoints(tools: Tools) -> list[Endpoint]:
    return [Endpoint(["POST"], "/mcp", partial(_respond, tools))]


async def _respond(tools: Tools, admitted: Admitted) -> Response:
    check_same_origin(admitted.request.headers, "MCP requests")  # Its specification asks for this.
    check_choice("tools", admitted.request.query_params.get("tools", "core"), ("core", "all"))
    # The SDK takes most of a second to import, and only its users should pay for that.
    await asyncio.to_thread(__import__, "mcp.server.streamable_http_manager")
    from agentmem_gateway.api.mcp.server import McpResponse

    return McpResponse(tools, admitted)
