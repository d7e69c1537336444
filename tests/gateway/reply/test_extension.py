"""A feature of the test's own, in a pipeline in this process. The back-end services are down."""

import asyncio

from agentmem_gateway.assemble.assembler import Assembler
from agentmem_gateway.assemble.head import Heads
from agentmem_gateway.clients.canonicalizer import Canonicalizer
from agentmem_gateway.clients.catalog import Catalog
from agentmem_gateway.clients.engine import Engine
from agentmem_gateway.clients.nodes import Nodes
from agentmem_gateway.clients.replicas import Replicas
from agentmem_gateway.clients.retriever import Retriever
from agentmem_gateway.clients.routing import Routing
from agentmem_gateway.clients.salt import Salter
from agentmem_gateway.clients.store import Store
from agentmem_gateway.clients.upstream import Upstream
from agentmem_gateway.conversation.caller import Caller, Scope
from agentmem_gateway.reply.extension import Extension
from agentmem_gateway.reply.pipeline import Pipeline, Turn
from agentmem_gateway.reply.window import Answer, Offer
from agentmem_gateway.wire.chat.wire import CHAT
from agentmem_kv.settings import Settings
from tests.samples import calls, recall, says, user


class Weather(Extension):
    def __init__(self):
        self.heard = []

    def add_to_head(self, caller, additions):
        return additions.plus("It is spring.", 'Give the ref "weather" for a forecast.')

    async def offer(self, caller, window, degraded):
        return Offer("weather", "today", Answer("Sun today"))

    async def on_request(self, caller, window):
        self.heard.append(window.conversation.sent[-1].text)

    async def answer_recall(self, caller, window, arguments, budget_tokens, degraded):
        return Answer("Rain tomorrow") if arguments.ref == "weather" else None

    async def on_reply(self, caller, conversation, delivery, hidden):
        self.heard.append(delivery.choice.message.text)


async def run(settings, extension, body):
    engine = Engine(settings)
    catalog, retriever = Catalog(engine, ""), Retriever(Replicas("retriever", settings), "fast")
    assembler = Assembler(
        settings,
        catalog,
        Heads(Canonicalizer(Replicas("canonicalizer", settings)), settings.tool_budget),
        retriever,
    )
    store, upstream = (
        Store(Replicas("segment_store", settings)),
        Upstream(engine, Salter(settings), Routing("")),
    )
    pipeline = Pipeline(settings, assembler, catalog, store, Nodes(store), retriever, upstream, [extension])
    caller = Caller("id", "tenant", "", False, "auto", Scope(), {})
    try:
        return [payload async for payload in Turn(pipeline, caller, CHAT.read_request(body), set()).run()]
    finally:
        await engine.close()


def test_a_feature_joins_a_request_through_its_hooks(agent):
    agent.engine.received.clear()
    agent.engine.replies.clear()
    agent.engine.replies += [calls(recall(ref="weather", query="tomorrow")), says("Take a coat.")]
    weather = Weather()
    (reply,) = asyncio.run(
        run(Settings(upstream=agent.engine.url), weather, agent.body([user("What to wear?")]))
    )
    texts = [message["content"] for message in agent.seen if message["content"]]
    assert texts == ["It is spring.", "What to wear?", "Sun today", "Rain tomorrow"]
    assert "for a forecast" in str(agent.prompts[0]["tools"])
    assert weather.heard == ["What to wear?", "Take a coat."]
    assert reply["choices"][0]["message"] == says("Take a coat.")
