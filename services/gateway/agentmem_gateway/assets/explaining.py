"""Saying where an asset stops on its way to an agent: built, permitted, found, shown."""

from collections.abc import AsyncIterator
from dataclasses import replace

from agentmem_gateway.assets import rules
from agentmem_gateway.assets.holdings import Holdings
from agentmem_gateway.assets.listing import OFFERED_SKILLS, line_of, offer_text, ref_of
from agentmem_gateway.assets.operations import Assets, why_not_served
from agentmem_gateway.assets.reading import Reader
from agentmem_gateway.conversation.caller import Caller, Scope
from agentmem_gateway.conversation.checks import check_name
from agentmem_kv import rights
from agentmem_kv.errors import NotFound
from agentmem_kv.internal.v1.assets_pb2 import AssetQuery
from agentmem_kv.settings import Settings
from agentmem_kv.v1 import asset_pb2 as api

_STEPS = ("built", "permitted", "found", "shown")


class Explainer:
    def __init__(self, settings: Settings, operations: Assets, holdings: Holdings, reader: Reader) -> None:
        self._settings = settings
        self._operations = operations
        self._holdings = holdings
        self._reader = reader

    async def explain_asset(
        self, caller: Caller, request: api.ExplainAssetRequest
    ) -> api.ExplainAssetResponse:
        owner = rules.actor_for(caller, request).owner
        check_name("query", request.query, max_chars=10_000)
        keys = [key for key in self._settings.api_keys if (key.tenant, key.owner) == (caller.tenant, owner)]
        scope = (
            request.agent_scope
            if request.HasField("agent_scope")
            else next((key.scope for key in keys if key.scope), "")
        )
        mode = next((key.mode for key in keys if key.mode), self._settings.mode)
        agent = replace(caller, owner=owner, scope=Scope(scope), mode=mode)
        explained = api.ExplainAssetResponse()
        async for ok, reason in self._steps(agent, await self._asset(caller, request, owner), request.query):
            step = explained.steps.add(step=_STEPS[len(explained.steps)], ok=ok, reason=reason)
            if not ok:
                explained.stops_at = step.step
                break
        return explained

    async def _asset(self, caller: Caller, request: api.ExplainAssetRequest, owner: str) -> api.Asset:
        """An admin is also told of an asset that is private to someone else."""
        try:
            named = api.GetAssetRequest(scope=request.scope, name=request.name, owner=owner)
            return (await self._operations.get_asset(caller, named)).asset
        except NotFound:
            everyones = api.ListAssetsRequest(scope=request.scope, all_owners=caller.admin)
            for asset in (await self._operations.list_assets(caller, everyones)).assets:
                if asset.name.lower() == request.name.lower():
                    return asset
            raise

    async def _steps(self, agent: Caller, asset: api.Asset, query: str) -> AsyncIterator[tuple[bool, str]]:
        unserved = why_not_served(asset)
        yield not unserved, unserved or f"Version {asset.version} is served"
        yield self._permitted(agent, asset)
        listing = self._reader.listing(agent)
        is_listed, offer = any(other.id == asset.id for other in listing.listed), ""
        if asset.kind != "skill" and query:
            search = AssetQuery(search=api.SearchAssetRequest(query=query, limit=1))
            hits = (await self._reader.ask(agent, asset, search, api.SearchAssetResponse)).results
            if hits:
                yield True, f"The query finds {hits[0].path}, line {hits[0].line}"
            else:
                yield False, "Nothing in it has the query's words"
        elif is_listed or asset.kind != "skill":
            yield True, f"The agent reads it by the ref {ref_of(asset)}"
        elif not query:
            yield (
                False,
                "There are too many skills to list, so each question is searched for. Give a query",
            )
        else:
            best = (await self._reader.rank(agent, listing.searched, query))[:OFFERED_SKILLS]
            names, offer = [one.name for one in best], offer_text(best, self._reader.offer_tokens(agent))
            yield asset.name in names, f"The query finds these skills first: {', '.join(names) or 'none'}"
        if agent.mode in ("off", "canonical"):
            yield False, f"The agent's mode is {agent.mode}, in which the gateway adds nothing"
        elif is_listed or line_of(asset) in offer:
            place = "system prompt" if is_listed else "prompt after that question"
            yield True, f"It is named in the {place}, if the request has tools of its own"
        else:
            yield (
                False,
                "The list of assets has no room for it. Raise asset_budget, or the loadout's budget_tokens",
            )

    def _permitted(self, agent: Caller, asset: api.Asset) -> tuple[bool, str]:
        if not rights.is_visible(asset, agent.owner):
            return False, f"It is private to {asset.owner!r}"
        for other in self._holdings.offered(agent):
            if other.id == asset.id and asset.scope == agent.scope.name:
                return True, "It is in the agent's scope"
            if other.id == asset.id:
                return True, "The agent's loadout binds it"
            if other.name.lower() == asset.name.lower():
                return (
                    False,
                    f"The {other.visibility} asset of the same name in the scope {other.scope!r} comes first",
                )
        sent = f"the scope {agent.scope.name!r}" if agent.scope.name else "no scope"
        return False, (
            f"The agent's requests name {sent}, and no loadout binds the asset. Have it send"
            f" x-agentmem-scope: {asset.scope}, or bind it. If it sends that header already, give agent_scope"
        )
