"""A gateway's pipeline in the test's own process. It takes any settings, and starts nothing."""

import asyncio
import uuid

from agentmem_bench.scripted import MODEL
from agentmem_gateway.assemble.assembler import Assembler
from agentmem_gateway.assemble.head import Heads
from agentmem_gateway.clients.canonicalizer import Canonicalizer
from agentmem_gateway.clients.nodes import Nodes
from agentmem_gateway.clients.replicas import Replicas
from agentmem_gateway.clients.retriever import Retriever
from agentmem_gateway.clients.store import Store
from agentmem_gateway.conversation.caller import Caller, Scope
from agentmem_gateway.engines.upstream import Upstream
from agentmem_gateway.reply.pipeline import Pipeline, Turn
from agentmem_gateway.wire.chat.wire import CHAT
from agentmem_kv.settings import Settings
from tests.samples import TOOLS

BACK_ENDS = ("canonicalizer", "segment_store", "retriever")


class InProcess:
    """It uses the back ends of a stack that is running anyway."""

    def __init__(self, stack, engine):
        self.engine, self._tenant = engine, uuid.uuid4().hex
        self._settings = {"upstream": engine.url, "profile": "fast"} | addresses(stack)

    def chat(self, messages, *replies, extensions=(), **settings):
        """Returns the reply's message."""
        self.engine.received.clear()
        self.engine.replies.clear()
        self.engine.replies.extend(replies)
        body = {"model": MODEL, "tools": TOOLS, "messages": messages}
        (reply,) = asyncio.run(self._turn(Settings(**self._settings | settings), extensions, body))
        return reply["choices"][0]["message"]

    @property
    def prompt(self):
        return self.engine.received[-1].body

    async def _turn(self, settings, extensions, body):
        replicas = {name: Replicas(name, settings) for name in BACK_ENDS}
        for each in replicas.values():
            await each.start()
        upstream, store = Upstream(settings, None, lambda: False), Store(replicas["segment_store"])
        catalog, retriever = upstream.pool.catalog, Retriever(replicas["retriever"], "fast")
        heads = Heads(Canonicalizer(replicas["canonicalizer"]), settings.tool_budget)
        assembler = Assembler(settings, catalog, heads, retriever)
        pipeline = Pipeline(
            settings, assembler, catalog, store, Nodes(store), retriever, upstream, extensions
        )
        caller = Caller("id", self._tenant, "", False, "auto", Scope(), {})
        try:
            return [payload async for payload in Turn(pipeline, caller, CHAT.read_request(body), set()).run()]
        finally:
            await upstream.close()
            for each in replicas.values():
                await each.close()


def addresses(stack):
    """`serve` keeps its back ends' sockets in a folder below TMPDIR."""
    (folder,) = stack.temporary.glob("agentmem-*")
    token = (stack.data_dir / "internal_token").read_text().strip()
    return {f"{name}_address": f"unix:{folder / name}" for name in BACK_ENDS} | {"internal_token": token}
