"""MCP over streamable HTTP. It keeps no session, so any replica can take any request."""

from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from agentmem_gateway import telemetry
from agentmem_gateway.exchange import Exchange
from agentmem_gateway.memory import mcp_listing, mcp_tools
from agentmem_gateway.request import MAX_REQUEST_BYTES
from agentmem_kv.text import valid

_VERSION = version("agentmem-kv")
_LISTING = [
    types.Tool(
        name=name,
        description=each.description,
        input_schema={"type": "object", "properties": each.properties, "required": each.required},
        annotations=types.ToolAnnotations(
            read_only_hint=each.read_only, destructive_hint=each.destructive, open_world_hint=False
        ),
    )
    for name, each in mcp_listing.TOOLS.items()
]


class McpResponse(Response):
    """Hands a request that the gateway has admitted and read to the SDK."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread: list[Message] = [{"type": "http.request", "body": self._exchange.content}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        server: Server[Any] = Server(
            "agentmem-kv", version=_VERSION, on_list_tools=self._list, on_call_tool=self._call
        )
        manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=MAX_REQUEST_BYTES
        )
        async with manager.run():
            await manager.handle_request(scope, replay, send)

    async def _list(self, context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=_LISTING)

    async def _call(self, context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        """A failure is a result, so that the model can read it and mend its call."""
        gateway, caller, failed = self._exchange.gateway, self._exchange.caller, False
        try:
            text = await mcp_tools.call(gateway, caller, params.name, params.arguments or {})
        except Exception as error:
            text, failed = telemetry.note_error(caller.record, error).message, True
        return types.CallToolResult(content=[types.TextContent(text=valid(text))], is_error=failed)
