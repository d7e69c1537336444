"""MCP over streamable HTTP. It keeps no session, so any replica can take any request."""

from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from agentmem_gateway.api.mcp.tools import TOOLS, Tools
from agentmem_gateway.api.rest.endpoint import Admitted
from agentmem_gateway.conversation import own_tools
from agentmem_gateway.wire.json_body import MAX_REQUEST_BYTES
from agentmem_kv.text import shorten, valid

_VERSION = version("agentmem-kv")
_LISTING = [
    types.Tool(
        name=name,
        description=tool.description,
        input_schema={"type": "object", "properties": tool.properties, "required": tool.required},
        annotations=types.ToolAnnotations(
            read_only_hint=tool.read_only, destructive_hint=tool.destructive, open_world_hint=False
        ),
    )
    for name, tool in TOOLS.items()
]


class McpResponse(Response):
    """Hands a request that the gateway has admitted and read to the SDK."""

    def __init__(self, tools: Tools, admitted: Admitted) -> None:
        self._tools, self._admitted = tools, admitted

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread: list[Message] = [{"type": "http.request", "body": self._admitted.content}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        server: Server[Any] = Server(
            "agentmem-kv",
            version=_VERSION,
            instructions=self._tools.instructions(self._admitted.caller) or None,
            on_list_tools=self._list,
            on_call_tool=self._call,
        )
        manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=MAX_REQUEST_BYTES
        )
        async with manager.run():
            await manager.handle_request(scope, replay, send)

    async def _list(self, context: object, params: object) -> types.ListToolsResult:
        wants_all = self._admitted.request.query_params.get("tools") == "all"
        return types.ListToolsResult(
            tools=[tool for tool in _LISTING if wants_all or tool.name in own_tools.TOOLS]
        )

    async def _call(self, context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        """A known tool's failure is a result, so that the model can read it and mend its call."""
        if params.name not in TOOLS:
            name = valid(shorten(params.name, 80))
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {name}. There are: {', '.join(TOOLS)}")
        caller, watch, failed = self._admitted.caller, self._admitted.watch, False
        try:
            text = await self._tools.call(caller, params.name, params.arguments or {}, watch.degraded)
        except Exception as error:
            text, failed = watch.note_error(error).message, True
        return types.CallToolResult(content=[types.TextContent(text=valid(text))], is_error=failed)
