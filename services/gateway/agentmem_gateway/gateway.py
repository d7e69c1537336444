"""Builds the gateway's parts, joins them, and closes them."""

import asyncio
import logging

from starlette.applications import Starlette

from agentmem_gateway.access.keyring import Keyring
from agentmem_gateway.access.meter import Meter
from agentmem_gateway.access.operations import Access
from agentmem_gateway.access.passing import Passage
from agentmem_gateway.api.gate import Gate
from agentmem_gateway.api.grpc import operations as grpc_operations
from agentmem_gateway.api.grpc.server import Servicer
from agentmem_gateway.api.mcp import route as mcp_route
from agentmem_gateway.api.mcp.tools import Tools
from agentmem_gateway.api.rest import (
    app,
    inspector,
    memories,
    monitoring,
    operations,
    originals,
    pass_through,
    replies,
    responses,
    usage,
    webhooks,
)
from agentmem_gateway.assemble.assembler import Assembler
from agentmem_gateway.assemble.head import Heads
from agentmem_gateway.assets.builder import Builder
from agentmem_gateway.assets.explaining import Explainer
from agentmem_gateway.assets.extension import AssetExtension
from agentmem_gateway.assets.holdings import Holdings
from agentmem_gateway.assets.loadouts import Loadouts
from agentmem_gateway.assets.operations import Assets
from agentmem_gateway.assets.overviews import Overviews
from agentmem_gateway.assets.proposals import Proposals
from agentmem_gateway.assets.reading import Reader
from agentmem_gateway.clients import canonicalizer, monitor, retriever, store
from agentmem_gateway.clients.features import Features
from agentmem_gateway.clients.nodes import Nodes
from agentmem_gateway.clients.replicas import Replicas
from agentmem_gateway.engines.operations import Engines
from agentmem_gateway.engines.upstream import Upstream
from agentmem_gateway.inspector.extension import InspectorExtension
from agentmem_gateway.inspector.page_data import PageData
from agentmem_gateway.inspector.prefix_breaks import PrefixDoctor
from agentmem_gateway.inspector.request_log import RequestLog
from agentmem_gateway.memory.capture import Capture
from agentmem_gateway.memory.client import MemoryClient
from agentmem_gateway.memory.consolidation.consolidator import Consolidator
from agentmem_gateway.memory.consolidation.guest import Guest
from agentmem_gateway.memory.episodes import Ids
from agentmem_gateway.memory.extension import MemoryExtension
from agentmem_gateway.memory.operations import Memories
from agentmem_gateway.memory.pins import Pins
from agentmem_gateway.memory.sessions import Sessions
from agentmem_gateway.originals.access import Originals
from agentmem_gateway.originals.erasure import Eraser
from agentmem_gateway.reply.pipeline import Pipeline
from agentmem_gateway.responses.keeping import Keeper
from agentmem_gateway.responses.reading import Responses
from agentmem_gateway.teamwork.operations import Teamwork
from agentmem_gateway.teamwork.waiting import Waiting
from agentmem_kv import windows
from agentmem_kv.settings import Settings

log = logging.getLogger(__name__)


class Gateway:
    def __init__(self, settings: Settings) -> None:
        self._context_budget = settings.context_budget
        # The four other services, and the engines.
        services = {
            part: Replicas(part, settings)
            for part in (canonicalizer.PART, store.PART, retriever.PART, monitor.PART)
        }
        self._services = list(services.values())
        heads = Heads(canonicalizer.Canonicalizer(services[canonicalizer.PART]), settings.tool_budget)
        store_client = store.Store(services[store.PART])
        self._nodes = nodes = Nodes(store_client)
        retriever_client = retriever.Retriever(services[retriever.PART], settings.profile)
        monitor_client = monitor.Monitor(services[monitor.PART])
        store_features = Features(services[store.PART])
        self.keyring = keyring = Keyring(settings, store_features)
        self.upstream = upstream = Upstream(settings, monitor_client, keyring.has_several_tenants)
        self._catalog, engines = upstream.pool.catalog, Engines(upstream.pool, upstream.turns, monitor_client)

        # The features.
        request_log = RequestLog(services[store.PART], nodes, settings.inspector_requests)
        meter, keeper = Meter(store_features), Keeper(store_features)
        access, passage = Access(keyring, meter, store_features), Passage(upstream, meter)
        memory_client = MemoryClient(store_features, retriever_client, settings.profile)
        pins = Pins(memory_client)
        capture = Capture(memory_client, pins, Ids(settings.internal_token))
        guest = Guest(settings, upstream, monitor_client)
        consolidator = Consolidator(settings, memory_client, capture, guest)
        holdings = Holdings(store_features)
        loadouts, builder = (
            Loadouts(holdings, store_features, meter),
            Builder(store_features, retriever_client),
        )
        asset_reader = Reader(settings, holdings, store_features, retriever_client, self._catalog)
        overviews = (
            Overviews(store_features, retriever_client, guest.ask_alone)
            if settings.consolidation_model
            else None
        )
        waiting = Waiting(store_features)
        self._extensions = extensions = (
            keyring,
            meter,
            waiting,
            AssetExtension(settings.lines_tokens, holdings, asset_reader, builder, overviews),
            *((consolidator, guest) if settings.consolidation_model else ()),
            MemoryExtension(settings, memory_client, pins, capture),
            InspectorExtension(PrefixDoctor(settings.band_patterns), request_log),
        )
        stored_originals = Originals(settings, self._catalog, store_client, nodes, retriever_client)
        self._eraser = Eraser(store_client, nodes, retriever_client, heads, extensions)
        memory_operations = Memories(
            memory_client, pins, capture, self._eraser.erasing, settings.memory_scope_cap
        )

        assets = Assets(store_features, holdings, builder, asset_reader)
        teamwork = Teamwork(store_features, waiting, memory_operations.page)
        handlers = [
            access,
            engines,
            teamwork,
            Sessions(settings, memory_client, pins, capture, stored_originals.style),
            assets,
            loadouts,
            Explainer(settings, assets, holdings, asset_reader),
            Proposals(assets, memory_operations),
        ]

        # The way of a request, and the two servers in front of it.
        assembler = Assembler(settings, self._catalog, heads, retriever_client)
        pipeline = Pipeline(
            settings, assembler, self._catalog, store_client, nodes, retriever_client, upstream, extensions
        )
        gate = Gate(settings, keyring, extensions)
        endpoints = [
            *replies.endpoints(pipeline, passage, keeper),
            *responses.endpoints(Responses(store_features)),
            *usage.endpoints(access),
            *originals.endpoints(stored_originals, self._eraser),
            *monitoring.endpoints(engines, self._services),
            *memories.endpoints(memory_operations, consolidator),
            *mcp_route.endpoints(
                Tools(memory_operations, stored_originals, asset_reader, handlers, settings.memory_budget)
            ),
            *pass_through.endpoints(upstream, passage),
            *operations.endpoints(handlers),
            *inspector.endpoints(
                PageData(request_log, monitor_client, settings.trace_url), memory_operations
            ),
        ]
        self.app: Starlette = app.create_app(
            [
                *(endpoint.route(gate) for endpoint in endpoints),
                *inspector.page_routes(gate.auth),
                webhooks.route(teamwork),
            ],
            store_client,
        )
        self.servicer = Servicer(
            gate,
            pipeline,
            stored_originals,
            self._eraser,
            engines,
            memory_operations,
            consolidator,
            passage,
            keeper,
        )
        self.other_services = grpc_operations.services(gate, handlers)
        self._following: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """Connects, and loads the first model's tokenizer, so that the first request need not."""
        await asyncio.gather(*(service.start() for service in self._services), self._catalog.lookup())
        self.upstream.start()
        model = await self._catalog.lookup()
        if model.name and not (model.window_tokens or self._context_budget):
            log.warning(windows.UNKNOWN)
        for extension in self._extensions:
            await extension.refresh()
        self._following = asyncio.create_task(self._eraser.keep_following())

    async def close(self) -> None:
        if self._following:
            self._following.cancel()
        await self._nodes.flush()
        for extension in self._extensions:
            await extension.close()
        await self.upstream.close()
        for service in self._services:
            await service.close()
