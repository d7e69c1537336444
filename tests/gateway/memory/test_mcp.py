"""The MCP server, through the official client."""

import asyncio
import json
import os
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from agentmem_bench.stack import free_port
from tests.samples import call, calls, lookup, orders, orders_json, recall, reference, result
from tests.test_command import COMMAND


@asynccontextmanager
async def over_http(member, **options):
    url = member.agent.stack.url.replace("/v1", "/mcp")
    async with (
        httpx2.AsyncClient(
            headers=member.headers | {"x-agentmem-scope": member.scope}, trust_env=False, timeout=60
        ) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


def over_stdio(member, url=None):
    arguments = [*COMMAND[1:], "mcp", "--url", url or member.agent.stack.url, "--scope", member.scope]
    return Client(
        StdioServerParameters(
            command=COMMAND[0], args=arguments, env=os.environ | {"AGENTMEM_KEY": member.key}
        )
    )


async def use(client, tool, /, **arguments):
    result = await client.call_tool(tool, arguments)
    return "Error: " * result.is_error + result.content[0].text


@pytest.mark.parametrize("connect", [over_http, lambda member: over_http(member, mode="legacy"), over_stdio])
def test_every_tool_works(ada, bob, connect):
    text = orders_json(seed=81)

    async def session():
        async with connect(ada) as client:
            names = [each.name for each in (await client.list_tools()).tools]
            assert names == ["save", "search", "timeline", "forget", "offload", "recall"]
            saved = json.loads(await use(client, "save", text="Our mascot is a puffin"))["saved"]
            assert bob.found("mascot") == ["Our mascot is a puffin"]
            bob.save("My mascot is a crow", visibility="private")
            found = await use(client, "search", query="mascot")
            assert ("puffin" in found, saved["id"] in found, "crow" in found) == (True, True, False)
            assert json.loads(await use(client, "timeline"))["memories"] == [saved]
            assert await use(client, "forget", id=saved["id"]) == "Forgotten."
            assert await use(client, "search", query="mascot") == "No memory matches."

            view = await use(client, "offload", content=text, question="Where does ORD-1217 go?")
            assert (reference(text) in view, orders(seed=81)[217]["tracking"] in view) == (True, True)
            assert "300" in await use(client, "recall", ref=reference(text), sql="SELECT count(*) FROM data")

            assert await use(client, "save", kind="fact") == "Error: 'text' is required"
            assert (await use(client, "search", query="x", since="soon")).startswith("Error: 'since' must be")
            assert (await use(client, "recall", ref="mem://0123456789ab")).startswith("Error: ")

    asyncio.run(session())


def test_it_needs_a_key_and_keeps_tenants_apart(ada):
    assert ada.agent.stack.client.request("POST", "/mcp", {}).status == 401

    async def session():
        async with over_http(ada) as client, over_http(ada.beside("eve")) as rival:
            await use(client, "offload", content=(text := orders_json(seed=82)))
            assert (await use(rival, "recall", ref=reference(text), lines="1")).startswith("Error: ")
        async with over_stdio(ada.beside("wrong")) as client:
            assert "wants a key" in await use(client, "timeline")
        async with over_stdio(ada, f"http://127.0.0.1:{free_port()}") as client:
            assert "Cannot reach the gateway" in await use(client, "timeline")

    asyncio.run(session())


def test_these_tools_get_their_references_unexpanded_through_the_gateway(ada):
    async def session():
        async with over_http(ada) as client:
            return (await client.list_tools()).tools, await use(client, "offload", content=text)

    text, own = orders_json(seed=83), orders_json(seed=84)
    listed, view = asyncio.run(session())
    functions = [
        {"name": f"mcp__memo__{each.name}", "description": each.description, "parameters": each.input_schema}
        for each in listed
    ]
    ada.agent.defaults["tools"] = [{"type": "function", "function": each} for each in functions]
    messages = [*lookup(own), calls(call("mcp__memo__offload", "o")), result(view[:1500], "o")]
    for made in (
        calls(call("mcp__memo__recall", ref=reference(text), grep="ORD-1217")),
        calls(call("mcp__memo__save", text=f"The orders are in {reference(own)}")),
    ):
        assert ada.chat(messages, made) == made
    reply = ada.chat(
        messages,
        calls(recall(ref=reference(text))),
        calls(call("mcp__memo__offload", content=reference(own))),
    )
    assert "mcp__memo__recall reads" in ada.agent.seen[-1]["content"]
    assert json.loads(reply["tool_calls"][0]["function"]["arguments"]) == {"content": own}


@pytest.mark.parametrize("connect", [over_http, over_stdio])
def test_an_unknown_tool_is_a_protocol_error(ada, connect):
    async def session():
        async with connect(ada) as client:
            with pytest.raises(MCPError, match=r"Unknown tool: remember\. There are: save") as raised:
                await client.call_tool("remember", {})
            assert raised.value.code == -32602

    asyncio.run(session())


def test_another_web_origin_is_refused_even_with_a_key(ada):
    stack, body = ada.agent.stack, {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    headers = ada.headers | {"accept": "application/json, text/event-stream"}
    origins = (stack.url.removesuffix("/v1"), "https://example.com", "null")
    statuses = [
        stack.client.request("POST", "/mcp", body, headers | {"origin": each}).status for each in origins
    ]
    assert statuses == [200, 403, 403]
