"""The operations on memories, whichever protocol they arrive in."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Sequence

from agentmem_gateway.caller import Caller
from agentmem_gateway.journal import Journal
from agentmem_gateway.memory import rules
from agentmem_gateway.memory.capture import Capture
from agentmem_gateway.memory.client import TIMEOUT_S, MemoryClient, actor_of
from agentmem_gateway.memory.pins import Pins
from agentmem_kv import memories
from agentmem_kv.errors import Conflict, Forbidden, NotFound
from agentmem_kv.internal.v1 import memory_store_pb2 as pb
from agentmem_kv.internal.v1.retriever_pb2 import FindMemoriesRequest, FindMemoriesResponse, Style
from agentmem_kv.settings import Settings
from agentmem_kv.text import shorten
from agentmem_kv.v1 import memory_pb2 as api

_PAGE = 50
_LARGEST_PAGE = 1000
_UPDATE_ATTEMPTS = 5
# Redacting more on the event loop would hold up other clients' streams.
_INLINE_BYTES = 5000


class Memories:
    """Each operation first stores the episodes that this gateway has waiting, so that it sees them."""

    def __init__(self, settings: Settings, client: MemoryClient, journal: Journal) -> None:
        self.client, self._journal = client, journal
        self.pins = Pins(client)
        self.capture = Capture(settings, client, self.pins)

    async def close(self) -> None:
        await self.capture.close()
        self.client.close()

    async def create(self, caller: Caller, memory: api.Memory) -> api.Memory:
        if memory.owner not in ("", caller.owner) and not caller.admin:
            raise Forbidden("Only an admin key can save a memory for another owner", param="owner")
        memory.id, memory.version, memory.superseded_by = _new_id(), 1, ""
        memory.owner = memory.owner or caller.owner
        memory.source.CopyFrom(api.MemorySource(request_id=caller.record.id))
        await _complete(memory, caller)
        if memory.key:
            await self.capture.flush_for(caller)
        stored = (
            await self.client.put(
                pb.PutMemoriesRequest(actor=actor_of(caller), action="created", memories=[memory])
            )
        ).first
        if memory.pinned_for or (memory.key and caller.admin):
            await self.pins.refresh()
        return stored

    async def get(self, caller: Caller, memory_id: str) -> api.Memory:
        return _as_shown(caller, await self._read(caller, memory_id))

    async def update(self, caller: Caller, change: api.Memory, fields: Sequence[str]) -> api.Memory:
        if not fields or not {*fields} <= {*rules.UPDATABLE}:
            rules.refuse("fields", f"must name some of {', '.join(rules.UPDATABLE)}")
        for _ in range(_UPDATE_ATTEMPTS):
            memory = await self._read(caller, change.id)
            if change.version not in (0, memory.version):
                raise Conflict(
                    f"The memory is at version {memory.version}, not {change.version}", param="version"
                )
            if "time_ms" in fields and memory.key:
                rules.refuse("time", "cannot be changed where it orders a key's memories. Save a new one")
            if "visibility" in fields and memory.owner != caller.owner and not caller.admin:
                raise Forbidden("Only a memory's owner can change its visibility", param="visibility")
            for name in fields:
                memory.ClearField(name)  # type: ignore[arg-type]
            memory.MergeFrom(
                api.Memory(
                    **{field.name: value for field, value in change.ListFields() if field.name in fields}
                )
            )
            memory.version += 1
            await _complete(memory, caller)
            request = pb.ReplaceMemoryRequest(actor=actor_of(caller), memory=memory)
            if (await self.client.store.call(lambda stub: stub.ReplaceMemory, request, TIMEOUT_S)).replaced:
                self.client.index_later(caller.tenant, memory.scope)
                await self.pins.refresh()
                return _as_shown(caller, memory)
        raise Conflict("Others keep changing this memory")

    async def delete(self, caller: Caller, memory_id: str) -> None:
        await self.capture.flush_for(caller)
        await self._journal.flush()  # An entry that quotes it must be in the store to be deleted there.
        request = pb.RemoveMemoryRequest(actor=actor_of(caller), id=_known_id(memory_id))
        await self.client.store.call(lambda stub: stub.RemoveMemory, request, TIMEOUT_S)
        await self.pins.refresh()

    async def find(
        self, caller: Caller, search: api.SearchMemoriesRequest, style: Style | None
    ) -> FindMemoriesResponse:
        rules.check_search(search, caller)
        await self.capture.flush_for(caller)
        found = await self.client.find(
            FindMemoriesRequest(actor=actor_of(caller), search=search, style=style)
        )
        caller.degraded.update(found.degraded)
        return found

    async def search(self, caller: Caller, search: api.SearchMemoriesRequest) -> api.SearchMemoriesResponse:
        found = await self.find(caller, search, None)
        for each in found.hits:
            _as_shown(caller, each.memory)
        return api.SearchMemoriesResponse(results=found.hits)

    async def page(self, caller: Caller, query: api.ListMemoriesRequest) -> api.ListMemoriesResponse:
        rules.check_name("scope", query.scope, required=True)
        rules.check_filter(query.filter, caller)
        rules.check_after(query.after, r"-?[0-9]{1,16}\.[0-9a-f]{24}")
        query.limit = rules.check_limit(query.limit, _PAGE, _LARGEST_PAGE)
        await self.capture.flush_for(caller)
        request = pb.PageMemoriesRequest(actor=actor_of(caller), query=query)
        page = (await self.client.store.call(lambda stub: stub.PageMemories, request, TIMEOUT_S)).page
        for each in page.memories:
            _as_shown(caller, each)
        return page

    async def export(self, caller: Caller, scope: str) -> AsyncIterator[Sequence[api.Memory]]:
        """At least one page. An admin gets every owner's memories."""
        query = api.ListMemoriesRequest(scope=scope, limit=_LARGEST_PAGE, history=True)
        query.filter.all_owners = caller.admin
        while True:
            yield (page := await self.page(caller, query)).memories
            if not page.next:
                return
            query.after = page.next

    async def import_(self, caller: Caller, listed: Sequence[api.Memory]) -> api.ImportMemoriesResponse:
        def prepare() -> pb.PutMemoriesRequest:
            for at, each in enumerate(listed):
                rules.check_imported(each, f"memories[{at}].")
                each.id, each.version = each.id or _new_id(), each.version or 1
                if not caller.admin:
                    del each.pinned_for[:]
                if not (caller.admin and each.owner):
                    each.owner = caller.owner
                rules.complete(each, caller, f"memories[{at}].")
            return pb.PutMemoriesRequest(actor=actor_of(caller), action="imported", memories=listed)

        if len(listed) > rules.MAX_IMPORTED:
            rules.refuse(
                "memories", f"holds {len(listed):,} items, more than the limit of {rules.MAX_IMPORTED:,}"
            )
        written = (await self.client.put(await asyncio.to_thread(prepare))).written
        await self.pins.refresh()
        return api.ImportMemoriesResponse(imported=written, skipped=len(listed) - written)

    async def events(
        self, caller: Caller, query: api.ListMemoryEventsRequest
    ) -> api.ListMemoryEventsResponse:
        rules.check_name("scope", query.scope, required=True)
        rules.check_id("id", query.id)
        rules.check_after(query.after, "[0-9]{1,18}")
        query.limit = rules.check_limit(query.limit, _PAGE, _LARGEST_PAGE)
        await self.capture.flush_for(caller)
        request = pb.PageEventsRequest(actor=actor_of(caller), query=query)
        return (await self.client.store.call(lambda stub: stub.PageEvents, request, TIMEOUT_S)).page

    async def scopes(self, caller: Caller) -> list[str]:
        caller.require_admin()
        request = pb.ListScopesRequest(tenant=caller.tenant)
        return list((await self.client.store.call(lambda stub: stub.ListScopes, request, TIMEOUT_S)).scopes)

    async def _read(self, caller: Caller, memory_id: str) -> api.Memory:
        request = pb.ReadMemoryRequest(actor=actor_of(caller), id=_known_id(memory_id))
        await self.capture.flush_for(caller)
        return (await self.client.store.call(lambda stub: stub.ReadMemory, request, TIMEOUT_S)).memory


def _new_id() -> str:
    return secrets.token_hex(memories.ID_DIGITS // 2)


def _known_id(memory_id: str) -> str:
    if not rules.ID.fullmatch(memory_id):
        raise NotFound(f"There is no memory {shorten(memory_id, 40)!r}", param="id")
    return memory_id


async def _complete(memory: api.Memory, caller: Caller) -> None:
    if len(memory.text) <= _INLINE_BYTES:
        rules.complete(memory, caller)
    else:
        await asyncio.to_thread(rules.complete, memory, caller)


def _as_shown(caller: Caller, memory: api.Memory) -> api.Memory:
    """A reference reads the original, with all that was redacted."""
    if memory.source.reference and memory.owner != caller.owner and not caller.admin:
        memory.source.reference = ""
    return memory
