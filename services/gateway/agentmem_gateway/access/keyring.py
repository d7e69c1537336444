"""This gateway's copy of all keys, from its settings and from the store, so that no request waits for one."""

import asyncio
import hashlib
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from agentmem_gateway.clients.features import Features
from agentmem_gateway.reply.extension import Extension
from agentmem_kv.errors import AgentMemError, Unauthenticated, Unavailable
from agentmem_kv.internal.v1 import access_pb2 as pb
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.memories import iso_time
from agentmem_kv.settings import ApiKey, Settings
from agentmem_kv.text import encode

# Stored keys start with this, by which a scanner for secrets can know them.
PREFIX = "amkv_"
_TIMEOUT_S = 3.0


def hashed(key: str) -> bytes:
    """Keys are looked up by their hash, so that the time taken reveals nothing about a key."""
    return hashlib.sha256(encode(key)).digest()


@dataclass(frozen=True)
class Holder:
    entry: ApiKey
    # What the inspector calls the key.
    name: str


class Keyring(Extension):
    def __init__(self, settings: Settings, store: Features) -> None:
        self._store, self._stamp, self._refreshing = store, "", asyncio.Lock()
        self._refreshed_at = 0.0
        self._configured = {
            hashed(entry.key): Holder(entry, entry.owner or f"key {at}")
            for at, entry in enumerate(settings.api_keys, 1)
        }
        self._stored: dict[bytes, pb.StoredKey] = {}
        self._tenants = {entry.tenant for entry in settings.api_keys}

    @property
    def has_keys(self) -> bool:
        """Revoked and expired keys count."""
        return bool(self._configured or self._stored)

    def has_several_tenants(self) -> bool:
        return len(self._tenants) > 1

    def of_tenant(self, tenant: str) -> list[pb.StoredKey]:
        own = (key for key in self._stored.values() if key.tenant == tenant and not key.revoked)
        return sorted(own, key=lambda key: (key.created_ms, key.id))

    async def check(self, key: str) -> Holder | None:
        """None if the gateway has no keys. Raises unless the key is valid."""
        if holder := self._configured.get(digest := hashed(key)):
            return holder
        # Another gateway may just have made the key.
        if not self._stamp or (key.startswith(PREFIX) and digest not in self._stored):
            await self.refresh()
        if stored := self._stored.get(digest):
            return _valid(stored)
        if not self._stamp and (key.startswith(PREFIX) or not self.has_keys):
            raise Unavailable("The gateway cannot check keys until it has reached its store")
        if self.has_keys:
            raise Unauthenticated("Send a valid key as 'Authorization: Bearer KEY'")
        return None

    def take(self, keys: Iterable[pb.StoredKey]) -> None:
        """A slow, older answer of the store's cannot undo a revocation."""
        for key in keys:
            self._tenants.add(key.tenant)
            if key.revoked or key.digest not in self._stored:
                self._stored[key.digest] = key

    async def refresh(self) -> None:
        """Callers that come together share one call to the store, which begins after they have come."""
        asked_at = time.monotonic()
        async with self._refreshing:
            if self._refreshed_at <= asked_at:
                self._refreshed_at = time.monotonic()
                with suppress(AgentMemError):
                    query = pb.KeyringQuery(stamp=self._stamp)
                    found = await self._store.perform(Actor(), query, pb.Keyring, _TIMEOUT_S)
                    self.take(found.keys)
                    self._stamp = found.stamp


def _valid(stored: pb.StoredKey) -> Holder:
    if stored.revoked:
        raise Unauthenticated("This key has been revoked")
    if 0 < stored.expires_ms <= time.time() * 1000:
        raise Unauthenticated(f"This key expired at {iso_time(stored.expires_ms)}")
    entry = ApiKey.model_construct(key="", tenant=stored.tenant, owner=stored.owner, admin=stored.admin)
    return Holder(entry, stored.owner or stored.id)
