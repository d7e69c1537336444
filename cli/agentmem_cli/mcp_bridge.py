"""MCP over stdio, for clients that start their servers themselves. A running gateway does the work."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.metadata import version
from typing import Any, TypeVar

import httpx2
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client
from mcp.server import Server
from mcp.server.stdio import stdio_server

from agentmem_cli.remote import Remote
from agentmem_kv.errors import AgentMemError

T = TypeVar("T")
_TIMEOUT_S = 600
_START_S = 3


def run_bridge(remote: Remote, scope: str, tools: str) -> None:
    """It connects for each call, so the gateway may start later, or restart."""
    headers = {b"x-agentmem-scope": os.fsencode(scope)} if scope else {}
    headers |= {name.encode(): value.encode() for name, value in remote.headers.items()}

    async def ask(question: Callable[[Client], Awaitable[T]]) -> T:
        # The SDK's errors do not say that the gateway is away, or that it wants a key.
        await asyncio.to_thread(remote.check_access)
        async with (
            httpx2.AsyncClient(headers=headers, timeout=_TIMEOUT_S, trust_env=False) as http,
            Client(streamable_http_client(f"{remote.origin}/mcp?tools={tools}", http_client=http)) as client,
        ):
            try:
                return await question(client)
            except MCPError as error:  # Raised in here, it would leave the client wrapped in a group.
                refusal = error
        raise refusal

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        try:
            return types.ListToolsResult(tools=(await ask(lambda client: client.list_tools())).tools)
        except AgentMemError as error:
            raise MCPError(types.INTERNAL_ERROR, error.message) from error

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            result = await ask(lambda client: client.call_tool(params.name, params.arguments))
        except AgentMemError as error:
            return types.CallToolResult(content=[types.TextContent(text=error.message)], is_error=True)
        return types.CallToolResult(content=result.content, is_error=result.is_error)

    async def instructions_of(client: Client) -> str | None:
        return client.instructions

    async def serve() -> None:
        instructions = None
        with suppress(AgentMemError, TimeoutError):
            instructions = await asyncio.wait_for(ask(instructions_of), _START_S)
        server: Server[Any] = Server(
            "agentmem-kv",
            version=version("agentmem-kv"),
            instructions=instructions,
            on_list_tools=list_tools,
            on_call_tool=call_tool,
        )
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    asyncio.run(serve())
