"""Setting loadouts, and holding an owner's requests to the model and the allowance that its loadout names."""

from agentmem_gateway.assets.holdings import Holdings
from agentmem_gateway.clients.features import Features
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.conversation.checks import check_name, check_range, refuse
from agentmem_gateway.wire.json_body import parse_json
from agentmem_kv.errors import OverAllowance
from agentmem_kv.text import dump_json
from agentmem_kv.v1 import asset_pb2 as api

_ASSETS = 1000
_SCOPES = 8
_CHARS_PER_TOKEN = 4


class Loadouts:
    def __init__(self, holdings: Holdings, store: Features) -> None:
        self._holdings, self._store = holdings, store

    async def put_loadout(self, caller: Caller, request: api.PutLoadoutRequest) -> api.PutLoadoutResponse:
        caller.require_admin()
        loadout = request.loadout
        check_name("owner", loadout.owner)
        check_name("model", loadout.model)
        check_range("budget_tokens", loadout.budget_tokens, 0, 1_000_000)
        check_range("daily_tokens", loadout.daily_tokens, 0, 10**15)
        for field, most in (("assets", _ASSETS), ("scopes", _SCOPES)):
            if len(getattr(loadout, field)) > most:
                refuse(field, f"has more than the limit of {most:,} items")
        for scope in loadout.scopes:
            check_name("scopes", scope, required=True)
        loadout.spent_tokens = 0
        await self._store.perform(caller.actor, request, api.PutLoadoutResponse)
        await self._holdings.refresh()
        loadout.spent_tokens = self._holdings.spent(caller.tenant, loadout.owner)
        return api.PutLoadoutResponse(loadout=loadout)

    async def list_loadouts(
        self, caller: Caller, request: api.ListLoadoutsRequest
    ) -> api.ListLoadoutsResponse:
        await self._holdings.refresh()
        held = self._holdings.loadouts(caller.tenant)
        found = api.ListLoadoutsResponse(
            loadouts=[one for one in held if caller.admin or one.owner == caller.owner]
        )
        for loadout in found.loadouts:
            loadout.spent_tokens = self._holdings.spent(caller.tenant, loadout.owner)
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

    def check_allowance(self, caller: Caller) -> None:
        loadout = self._holdings.loadout(caller.tenant, caller.owner)
        if loadout and 0 < loadout.daily_tokens <= self._holdings.spent(caller.tenant, caller.owner):
            raise OverAllowance(
                f"This key's owner has spent its allowance of {loadout.daily_tokens:,} tokens a day."
                " It starts again at midnight, UTC"
            )

    def charge(self, tenant: str, owner: str, tokens: int) -> None:
        if self._holdings.loadout(tenant, owner):
            self._holdings.spend(tenant, owner, tokens)

    def passing(self, caller: Caller, path: str, content: bytes) -> bytes:
        """The body of a request that passes through. Its answer is not read, so it is charged by its size."""
        self.check_allowance(caller)
        self.charge(caller.tenant, caller.owner, len(content) // _CHARS_PER_TOKEN)
        if (
            caller.model
            and "embeddings" not in path.partition("?")[0]
            and isinstance(body := parse_json(content), dict)
        ):
            return dump_json(body | {"model": caller.model}).encode()
        return content
