"""Setting and listing loadouts."""

from typing import Protocol

from agentmem_gateway.assets.holdings import Holdings
from agentmem_gateway.clients.features import Features
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.conversation.checks import check_name, check_range, refuse
from agentmem_kv.v1 import asset_pb2 as api

_ASSETS = 1000
_SCOPES = 8


class Spendings(Protocol):
    def spent_today(self, tenant: str, owner: str) -> int: ...

    async def refresh(self) -> None: ...


class Loadouts:
    def __init__(self, holdings: Holdings, store: Features, spendings: Spendings) -> None:
        self._holdings, self._store, self._spendings = holdings, store, spendings

    async def put_loadout(self, caller: Caller, request: api.PutLoadoutRequest) -> api.PutLoadoutResponse:
        caller.require_admin()
        loadout = request.loadout
        check_name("owner", loadout.owner)
        check_name("model", loadout.model)
        check_range("budget_tokens", loadout.budget_tokens, 0, 1_000_000)
        check_range("daily_tokens", loadout.daily_tokens, 0, 10**15)
        check_range("open_requests", loadout.open_requests, 0, 1_000_000)
        for field, most in (("assets", _ASSETS), ("scopes", _SCOPES)):
            if len(getattr(loadout, field)) > most:
                refuse(field, f"has more than the limit of {most:,} items")
        for scope in loadout.scopes:
            check_name("scopes", scope, required=True)
        loadout.spent_tokens = 0
        await self._store.perform(caller.actor, request, api.PutLoadoutResponse)
        await self._holdings.refresh()
        loadout.spent_tokens = self._spendings.spent_today(caller.tenant, loadout.owner)
        return api.PutLoadoutResponse(loadout=loadout)

    async def list_loadouts(
        self, caller: Caller, request: api.ListLoadoutsRequest
    ) -> api.ListLoadoutsResponse:
        await self._holdings.refresh()
        await self._spendings.refresh()
        held = self._holdings.loadouts(caller.tenant)
        found = api.ListLoadoutsResponse(
            loadouts=[one for one in held if caller.admin or one.owner == caller.owner]
        )
        for loadout in found.loadouts:
            loadout.spent_tokens = self._spendings.spent_today(caller.tenant, loadout.owner)
            for bound in loadout.assets:
                bound.ClearField("owner")
        return found

    async def delete_loadout(
        self, caller: Caller, request: api.DeleteLoadoutRequest
    ) -> api.DeleteLoadoutResponse:
        caller.require_admin()
        response = await self._store.perform(caller.actor, request, api.DeleteLoadoutResponse)
        await self._holdings.refresh()
        return response
