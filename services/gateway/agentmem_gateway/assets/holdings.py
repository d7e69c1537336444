"""This gateway's copy of all tenants' assets and loadouts, so that no request waits for the store."""

from collections.abc import Iterator
from contextlib import suppress

from agentmem_gateway.clients.features import Features
from agentmem_gateway.conversation.caller import Caller
from agentmem_kv import assets, rights
from agentmem_kv.errors import AgentMemError
from agentmem_kv.internal.v1.assets_pb2 import Catalogue, CatalogueQuery
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.memories import PRIVATE
from agentmem_kv.v1.asset_pb2 import Asset, Loadout


class Holdings:
    def __init__(self, store: Features) -> None:
        self._store, self._catalogue = store, Catalogue()
        self._by_scope: dict[tuple[str, str], list[Asset]] = {}
        self._loadouts: dict[tuple[str, str], Loadout] = {}
        self._asked = self._answered = 0

    @property
    def stamp(self) -> str:
        return self._catalogue.stamp

    def loadout(self, tenant: str, owner: str) -> Loadout | None:
        return self._loadouts.get((tenant, owner))

    def loadouts(self, tenant: str) -> list[Loadout]:
        return [loadout for key, loadout in sorted(self._loadouts.items()) if key[0] == tenant]

    def offered(self, caller: Caller) -> list[Asset]:
        """The served assets of the request's scope, and then of the loadout. A name means the first."""

        def visible(scope: str) -> list[Asset]:
            return [
                one
                for one in self._by_scope.get((caller.tenant, scope), ())
                if rights.is_visible(one, caller.owner)
            ]

        found, loadout = visible(caller.scope.name), self.loadout(caller.tenant, caller.owner)
        for bound in loadout.assets if loadout else ():
            named = (asset for asset in visible(bound.scope) if asset.name.lower() == bound.name.lower())
            found += (asset for asset in named if asset.owner in (bound.owner, caller.owner))
        by_name: dict[str, Asset] = {}
        for asset in found:
            if asset.version and asset.status != assets.ARCHIVED:
                by_name.setdefault(asset.name.lower(), asset)
        return list(by_name.values())

    def all(self) -> Iterator[tuple[str, Asset, bool]]:
        """Each asset with its tenant, and whether its overviews are due."""
        for tenant, held in self._catalogue.tenants.items():
            yield from ((tenant, asset, asset.id in held.overviews_due) for asset in held.assets)

    async def refresh(self) -> None:
        number = self._asked = self._asked + 1
        with suppress(AgentMemError):
            found = await self._store.perform(Actor(), query := CatalogueQuery(stamp=self.stamp), Catalogue)
            if number > self._answered:  # A slow, older answer must not undo a newer one.
                self._answered = number
                if found.stamp != query.stamp:
                    self._take(found)

    def _take(self, catalogue: Catalogue) -> None:
        self._catalogue, self._by_scope, self._loadouts = catalogue, {}, {}
        for tenant, held in catalogue.tenants.items():
            self._loadouts |= {(tenant, loadout.owner): loadout for loadout in held.loadouts}
            for asset in sorted(
                held.assets, key=lambda asset: (asset.name.lower(), asset.visibility != PRIVATE)
            ):
                self._by_scope.setdefault((tenant, asset.scope), []).append(asset)
