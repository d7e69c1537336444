"""Making, listing and revoking keys, and reading the usage."""

import re
import secrets

from agentmem_gateway.access import harm
from agentmem_gateway.access.keyring import PREFIX, Keyring, hashed
from agentmem_gateway.access.meter import Meter
from agentmem_gateway.clients.features import Features
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.conversation.checks import check_name, refuse
from agentmem_kv import times, usage
from agentmem_kv.errors import NotFound
from agentmem_kv.internal.v1 import access_pb2 as pb
from agentmem_kv.memories import iso_time
from agentmem_kv.text import shorten
from agentmem_kv.v1 import access_pb2 as api

_ID = re.compile("key_[0-9a-f]{16}")


class Access:
    def __init__(self, keyring: Keyring, meter: Meter, store: Features) -> None:
        self._keyring, self._meter, self._store = keyring, meter, store

    async def create_key(self, caller: Caller, request: api.CreateKeyRequest) -> api.CreateKeyResponse:
        caller.require_admin()
        check_name("owner", request.owner, required=not request.admin)
        if request.owner != request.owner.strip() or not request.owner.isprintable():
            refuse("owner", "must not begin or end with a space, nor hold a control character")
        now_ms = times.now_ms()
        expires_ms = _time_ms("expires_at", request.expires_at, 1) if request.expires_at else 0
        if request.expires_at and expires_ms <= now_ms:
            refuse("expires_at", f"must be in the future, not {shorten(request.expires_at, 40)!r}")
        if not caller.has_key and (expires_ms or not request.admin):
            refuse(
                "expires_at" if request.admin else "admin",
                "would lock you out: from the first key on, every request needs one."
                " Make the first an admin's key that does not expire",
            )
        key = PREFIX + secrets.token_hex(24)
        stored = pb.StoredKey(
            tenant=caller.tenant,
            id=f"key_{secrets.token_hex(8)}",
            digest=hashed(key),
            owner=request.owner,
            admin=request.admin,
            created_ms=now_ms,
            expires_ms=expires_ms,
        )
        self._keyring.take((await self._store.perform(caller.actor, stored, pb.Keyring)).keys)
        made = _shown(stored)
        made.key = key
        return api.CreateKeyResponse(made=made)

    async def list_keys(self, caller: Caller, request: api.ListKeysRequest) -> api.ListKeysResponse:
        caller.require_admin()
        await self._keyring.refresh()
        return api.ListKeysResponse(keys=map(_shown, self._keyring.of_tenant(caller.tenant)))

    async def revoke_key(self, caller: Caller, request: api.RevokeKeyRequest) -> api.RevokeKeyResponse:
        caller.require_admin()
        if not _ID.fullmatch(request.id):  # It is not repeated, since it may be a key.
            raise NotFound("There is no such key. An id is like key_0123456789abcdef, as the list shows it")
        self._keyring.take((await self._store.perform(caller.actor, request, pb.Keyring)).keys)
        return api.RevokeKeyResponse()

    async def get_usage(self, caller: Caller, request: api.GetUsageRequest) -> api.GetUsageResponse:
        query = pb.UsageQuery(last_day=times.today(), without_days=request.without_days)
        if request.until:
            query.last_day = _time_ms("until", request.until, -1) // times.DAY_MS
        query.first_day = min(times.today() - usage.KEPT_DAYS, query.last_day)
        if request.since:
            query.first_day = _time_ms("since", request.since, -1) // times.DAY_MS
        if not request.until:
            query.last_day = max(query.last_day, query.first_day)
        if query.first_day > query.last_day:
            refuse("since", "must not be after 'until'")
        await self._meter.refresh()
        found = await self._store.perform(caller.actor, query, api.GetUsageResponse)
        for row in (found.total, *found.owners, *found.clients):
            for sign in row.signs:
                harm.explain(sign)
        return found


def _time_ms(field: str, text: str, direction: int) -> int:
    """An expiry on a date is at that day's end."""
    try:
        time_ms = times.spelled_time_ms(text, direction=direction, is_end=direction > 0)
        iso_time(time_ms)
    except (ValueError, OverflowError):
        refuse(
            field,
            f"must be like 2026-03-01, 2026-03-01T09:30Z, 30d or Unix seconds, not {shorten(text, 40)!r}",
        )
    return time_ms


def _shown(key: pb.StoredKey) -> api.Key:
    return api.Key(
        id=key.id,
        owner=key.owner,
        admin=key.admin,
        created_at=iso_time(key.created_ms),
        expires_at=iso_time(key.expires_ms) if key.expires_ms else None,
    )
