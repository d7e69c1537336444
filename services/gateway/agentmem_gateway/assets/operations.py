"""The operations on assets, whichever protocol they arrive in."""

import asyncio
from contextlib import suppress

from agentmem_gateway.assets import rules
from agentmem_gateway.assets.builder import Builder
from agentmem_gateway.assets.holdings import Holdings
from agentmem_gateway.assets.reading import Reader
from agentmem_gateway.clients.features import Answer, Features
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.conversation.checks import check_choice, check_limit, check_name, check_range
from agentmem_gateway.conversation.recall_tool import RecallArguments
from agentmem_kv import assets
from agentmem_kv.errors import Conflict, Corrupt, NotFound
from agentmem_kv.internal.v1.assets_pb2 import AssetQuery, BlobQuery, Blobs
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.v1 import asset_pb2 as api

_WAIT_S = 30.0
_UPLOAD_TIMEOUT_S = 120.0
_QUERY_CHARS = 10_000


class Assets:
    def __init__(self, store: Features, holdings: Holdings, builder: Builder, reader: Reader) -> None:
        self._store, self._holdings, self._builder, self._reader = store, holdings, builder, reader

    async def put_asset(self, caller: Caller, request: api.PutAssetRequest) -> api.PutAssetResponse:
        actor = rules.actor_for(caller, request)
        wait_s = request.wait if request.HasField("wait") else _WAIT_S
        check_range("wait", wait_s, 0, 600)
        key_files = await asyncio.to_thread(rules.prepare, request, await self._stored_rules(actor, request))
        response = await self._store.perform(actor, request, api.PutAssetResponse, _UPLOAD_TIMEOUT_S)
        response.key_files.extend(key_files)
        if response.asset.building_version and not response.missing:
            await asyncio.wait([self._builder.start(caller.tenant, response.asset)], timeout=wait_s)
            response.asset.CopyFrom(await self._stored(actor, request))
        await self._holdings.refresh()
        return response

    async def _stored_rules(self, actor: Actor, upload: api.PutAssetRequest) -> dict[str, bytes]:
        """What the store lacks is listed as missing, and applies once it is sent."""
        found = dict[str, bytes]()
        if digests := {file.sha256 for file in rules.rule_files(upload) if not file.HasField("content")}:
            with suppress(NotFound):
                asset = await self._stored(actor, upload)
                for digest in digests:
                    with suppress(Corrupt):
                        query = BlobQuery(asset_id=asset.id, keys=[digest])
                        found.update((await self._store.perform(actor, query, Blobs)).blobs)
        return found

    async def purge_asset(self, caller: Caller, request: api.PurgeAssetRequest) -> api.PurgeAssetResponse:
        actor = rules.actor_for(caller, request)
        return await self._store.perform(actor, request, api.PurgeAssetResponse, _UPLOAD_TIMEOUT_S)

    async def list_assets(self, caller: Caller, request: api.ListAssetsRequest) -> api.ListAssetsResponse:
        if request.all_owners:
            caller.require_admin()
        return await self._store.perform(caller.actor, request, api.ListAssetsResponse)

    async def get_asset(self, caller: Caller, request: api.GetAssetRequest) -> api.GetAssetResponse:
        """Whoever is told that it is ready finds it in the next request's prompt."""
        asset = await self._stored(rules.actor_for(caller, request), request)
        await self._holdings.refresh()
        return api.GetAssetResponse(asset=asset)

    async def update_asset(self, caller: Caller, request: api.UpdateAssetRequest) -> api.UpdateAssetResponse:
        rules.check_visibility(request.visibility)
        response = await self._store.perform(
            rules.actor_for(caller, request), request, api.UpdateAssetResponse
        )
        await self._holdings.refresh()
        return response

    async def delete_asset(self, caller: Caller, request: api.DeleteAssetRequest) -> api.DeleteAssetResponse:
        actor = rules.actor_for(caller, request)
        response = await self._store.perform(actor, request, api.DeleteAssetResponse, _UPLOAD_TIMEOUT_S)
        await self._holdings.refresh()
        return response

    async def list_asset_versions(
        self, caller: Caller, request: api.ListAssetVersionsRequest
    ) -> api.ListAssetVersionsResponse:
        return await self._store.perform(
            rules.actor_for(caller, request), request, api.ListAssetVersionsResponse
        )

    async def list_asset_files(
        self, caller: Caller, request: api.ListAssetFilesRequest
    ) -> api.ListAssetFilesResponse:
        check_name("path", request.path, max_chars=assets.PATH_CHARS)
        return await self._store.perform(
            rules.actor_for(caller, request), request, api.ListAssetFilesResponse
        )

    async def read_asset(self, caller: Caller, request: api.ReadAssetRequest) -> api.ReadAssetResponse:
        selectors = {name: text for name in ("query", "grep", "lines") if (text := getattr(request, name))}
        for name in ("path", *selectors):
            check_name(name, getattr(request, name), max_chars=_QUERY_CHARS)
        check_range("offset", request.offset, 0, 2**31)
        if request.budget_tokens:
            check_range("budget_tokens", request.budget_tokens, 150, 100_000)
        asset, arguments = await self._served(caller, request), RecallArguments("", selectors, request.offset)
        wanted = await self._reader.client_request(arguments, request.budget_tokens)
        return api.ReadAssetResponse(text=await self._reader.read(caller, asset, request.path, wanted))

    async def search_asset(self, caller: Caller, request: api.SearchAssetRequest) -> api.SearchAssetResponse:
        check_name("query", request.query, required=True, max_chars=_QUERY_CHARS)
        request.limit = check_limit(request.limit, 10, 100)
        return await self._ask(caller, request, AssetQuery(search=request), api.SearchAssetResponse)

    async def get_page(self, caller: Caller, request: api.GetPageRequest) -> api.GetPageResponse:
        check_name("path", request.path, required=True, max_chars=assets.PATH_CHARS)
        return await self._ask(caller, request, AssetQuery(page=request), api.GetPageResponse)

    async def find_symbols(self, caller: Caller, request: api.FindSymbolsRequest) -> api.FindSymbolsResponse:
        check_choice("relation", request.relation, rules.RELATIONS)
        check_name("symbol", request.symbol, required=request.relation != "map", max_chars=assets.PATH_CHARS)
        request.limit = check_limit(request.limit, 1000, 100_000)
        return await self._ask(caller, request, AssetQuery(symbols=request), api.FindSymbolsResponse)

    async def _ask(
        self, caller: Caller, named: rules.Named, query: AssetQuery, response: type[Answer]
    ) -> Answer:
        return await self._reader.ask(caller, await self._served(caller, named), query, response)

    async def _stored(self, actor: Actor, named: rules.Named) -> api.Asset:
        query = api.GetAssetRequest(scope=named.scope, name=named.name)
        return (await self._store.perform(actor, query, api.GetAssetResponse)).asset

    async def _served(self, caller: Caller, named: rules.Named) -> api.Asset:
        asset = await self._stored(rules.actor_for(caller, named), named)
        if reason := why_not_served(asset):
            raise Conflict(f"The asset {asset.name!r} is not served. {reason}")
        return asset


def why_not_served(asset: api.Asset) -> str:
    if asset.status == assets.ARCHIVED:
        return "It is archived"
    if asset.version:
        return ""
    if asset.status == assets.FAILED:
        return f"Its build failed: {asset.error}"
    return "It is being built" if asset.building_version else "Its upload is not finished. Add it again"
