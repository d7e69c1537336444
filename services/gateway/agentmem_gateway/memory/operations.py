"""The operations on memories, whichever protocol they arrive in."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager

from agentmem_gateway.conversation.caller import Caller, Degraded
from agentmem_gateway.conversation.checks import check_limit, check_name, refuse
from agentmem_gateway.memory import rules
from agentmem_gateway.memory.capture import Capture
from agentmem_gateway.memory.client import MemoryClient
from agentmem_gateway.memory.pins import Pins
from agentmem_kv import memories
from agentmem_kv.errors import Conflict, Forbidden, NotFound
from agentmem_kv.internal.v1 import memory_store_pb2 as pb
from agentmem_kv.internal.v1.retriever_pb2 import FindMemoriesRequest, FindMemoriesResponse, Style
from agentmem_kv.text import decode, shorten
from agentmem_kv.v1 import memory_pb2 as api

_PAGE = 50
_UPDATE_ATTEMPTS = 5
_EVICTION_TIMEOUT_S = 600.0
# Redacting more on the event loop would hold up other clients' streams.
_INLINE_BYTES = 5000


class Memories:
    """An operation first stores the episodes that are waiting in this gateway, so that it sees them."""

    def __init__(
        self,
        client: MemoryClient,
        pins: Pins,
        capture: Capture,
        erasing: Callable[[str], AbstractAsyncContextManager[None]],
        cap: int | None,
    ) -> None:
        """`erasing` takes a tenant, and goes around each deletion."""
        self._client, self._pins, self._capture, self._erasing = client, pins, capture, erasing
        self._store, self._cap = client.store, cap

    async def create(self, caller: Caller, memory: api.Memory) -> api.Memory:
        if memory.owner not in ("", caller.owner) and not caller.admin:
            raise Forbidden("Only an admin key can save a memory for another owner", param="owner")
        memory.id, memory.version = memories.new_id(), 1
        for field in (
            "superseded_by",
            "valid_to_ms",
            "derived_from",
            "quote",
            "conflicts_with",
            "outdated_by",
            "form",
        ):
            memory.ClearField(field)
        memory.owner = memory.owner or caller.owner
        memory.source.CopyFrom(api.MemorySource(request_id=caller.request_id))
        await _complete(memory, caller)
        if memory.key:
            await self._capture.flush_for(caller.tenant)
        request = pb.PutMemoriesRequest(actor=caller.actor, action="created", memories=[memory])
        stored = (await self._client.put(request)).first
        if memory.pinned_for or memory.key or memory.HasField("trigger"):
            await self._pins.refresh()
        return stored

    async def get(self, caller: Caller, memory_id: str) -> api.Memory:
        return as_shown(caller, await self._read(caller, memory_id))

    async def update(self, caller: Caller, change: api.Memory, fields: Sequence[str]) -> api.Memory:
        if not fields or not {*fields} <= {*rules.UPDATABLE}:
            refuse("fields", f"must name some of {', '.join(rules.UPDATABLE)}")
        for _ in range(_UPDATE_ATTEMPTS):
            memory = await self._read(caller, change.id)
            if change.version not in (0, memory.version):
                raise Conflict(
                    f"The memory is at version {memory.version}, not {change.version}", param="version"
                )
            if "time_ms" in fields and memory.key:
                refuse("time", "cannot be changed where it orders a key's memories. Save a new one")
            if change.visibility == memories.SHARED and caller.has_key and memories.is_tool_result(memory):
                refuse("visibility", "of a tool's output is always private. Save what matters as a fact")
            if "visibility" in fields and memory.derived_from and not {"text", "value"} & {*fields}:
                refuse("visibility", "of a derived memory is that of its sources")
            _clear_what_follows(memory, fields)
            for name in fields:
                memory.ClearField(name)  # type: ignore[arg-type]
            memory.MergeFrom(
                api.Memory(
                    **{field.name: value for field, value in change.ListFields() if field.name in fields}
                )
            )
            memory.version += 1
            await _complete(memory, caller)
            request = pb.ReplaceMemoryRequest(memory=memory)
            if (await self._store.perform(caller.actor, request, pb.ReplaceMemoryResponse)).replaced:
                self._client.index_later(caller.tenant, memory.scope)
                await self._pins.refresh()
                # A fact's standing may have changed with it.
                is_fact = memory.subject and not memories.has_expired(memory)
                return await self.get(caller, memory.id) if is_fact else as_shown(caller, memory)
        raise Conflict("Others keep changing this memory")

    async def delete(self, caller: Caller, memory_id: str) -> api.DeleteMemoryResponse:
        request = api.DeleteMemoryRequest(id=_known_id(memory_id))
        async with self._erasing(caller.tenant):
            return await self._store.perform(caller.actor, request, api.DeleteMemoryResponse)

    async def search(
        self, caller: Caller, search: api.SearchMemoriesRequest, degraded: Degraded
    ) -> api.SearchMemoriesResponse:
        found = await self._find(caller, search, None, degraded)
        for hit in found.hits:
            as_shown(caller, hit.memory)
        return api.SearchMemoriesResponse(results=found.hits)

    async def quote(
        self, caller: Caller, search: api.SearchMemoriesRequest, style: Style, degraded: Degraded
    ) -> str:
        """What a search finds, as text for a model."""
        return decode((await self._find(caller, search, style, degraded)).text)

    async def _find(
        self, caller: Caller, search: api.SearchMemoriesRequest, style: Style | None, degraded: Degraded
    ) -> FindMemoriesResponse:
        rules.check_search(search, caller)
        await self._capture.flush_if_room(caller.tenant)
        found = await self._client.find(FindMemoriesRequest(actor=caller.actor, search=search, style=style))
        degraded.update(found.degraded)
        return found

    async def page(self, caller: Caller, query: api.ListMemoriesRequest) -> api.ListMemoriesResponse:
        check_name("scope", query.scope, required=True)
        rules.check_filter(query.filter, caller)
        rules.check_after(query.after, r"-?[0-9]{1,16}\.[0-9a-f]{24}")
        query.limit = check_limit(query.limit, _PAGE, rules.MAX_PAGE)
        await self._capture.flush_if_room(caller.tenant)
        page = await self._store.perform(caller.actor, query, api.ListMemoriesResponse)
        for memory in page.memories:
            as_shown(caller, memory)
        return page

    async def export(self, caller: Caller, scope: str) -> AsyncIterator[Sequence[api.Memory]]:
        """Yields at least one page. An admin gets every owner's memories."""
        query = api.ListMemoriesRequest(scope=scope, limit=rules.MAX_PAGE, history=True)
        query.filter.all_owners = caller.admin
        while True:
            yield (page := await self.page(caller, query)).memories
            if not page.next:
                return
            query.after = page.next

    async def import_(self, caller: Caller, listed: Sequence[api.Memory]) -> api.ImportMemoriesResponse:
        def prepare() -> pb.PutMemoriesRequest:
            for index, memory in enumerate(listed):
                rules.check_imported(memory, f"memories[{index}].")
                memory.id, memory.version = memory.id or memories.new_id(), memory.version or 1
                if not caller.admin:
                    del memory.pinned_for[:]
                if not (caller.admin and memory.owner):
                    memory.owner = caller.owner
                rules.complete(memory, caller, f"memories[{index}].")
            return pb.PutMemoriesRequest(actor=caller.actor, action="imported", memories=listed)

        if len(listed) > rules.MAX_IMPORTED:
            refuse("memories", f"holds {len(listed):,} items, more than the limit of {rules.MAX_IMPORTED:,}")
        written = (await self._client.put(await asyncio.to_thread(prepare))).written
        await self._pins.refresh()
        return api.ImportMemoriesResponse(imported=written, skipped=len(listed) - written)

    async def events(
        self, caller: Caller, query: api.ListMemoryEventsRequest
    ) -> api.ListMemoryEventsResponse:
        check_name("scope", query.scope, required=True)
        rules.check_id("id", query.id)
        rules.check_after(query.after, "[0-9]{1,18}")
        query.limit = check_limit(query.limit, _PAGE, rules.MAX_PAGE)
        await self._capture.flush_if_room(caller.tenant)
        return await self._store.perform(caller.actor, query, api.ListMemoryEventsResponse)

    async def evict(self, caller: Caller, wanted: api.EvictMemoriesRequest) -> api.EvictMemoriesResponse:
        caller.require_admin()
        check_name("scope", wanted.scope, required=True)
        if (cap := wanted.cap or self._cap or 0) < 1:
            refuse("cap", "must be at least 1. It is required unless memory_scope_cap is set")
        wanted.cap = cap
        async with self._erasing(caller.tenant):
            return await self._store.perform(
                caller.actor, wanted, api.EvictMemoriesResponse, _EVICTION_TIMEOUT_S
            )

    async def scopes(self, caller: Caller) -> list[str]:
        caller.require_admin()
        return list(
            (await self._store.perform(caller.actor, pb.ListScopesRequest(), pb.ListScopesResponse)).scopes
        )

    async def _read(self, caller: Caller, memory_id: str) -> api.Memory:
        request = api.GetMemoryRequest(id=_known_id(memory_id))
        await self._capture.flush_if_room(caller.tenant)
        return await self._store.perform(caller.actor, request, api.Memory)


def _clear_what_follows(memory: api.Memory, changed: Sequence[str]) -> None:
    """A memory that a person corrects is that person's word, and no longer rests on its sources."""
    if "value" in changed and "text" not in changed:
        memory.text = b""
    if "text" in changed and "value" not in changed:  # The three parts no longer say what the text does.
        memory.subject = memory.relation = memory.value = ""
        del memory.conflicts_with[:]
    if "text" in changed or "value" in changed:
        if memory.derived_from:
            memory.ClearField("confidence")
            memory.kind = memory.kind if memory.kind in memories.SAVED_KINDS else "fact"
        memory.quote = ""
        del memory.derived_from[:], memory.outdated_by[:]


def _known_id(memory_id: str) -> str:
    if not memories.ID.fullmatch(memory_id):
        raise NotFound(f"There is no memory {shorten(memory_id, 40)!r}", param="id")
    return memory_id


async def _complete(memory: api.Memory, caller: Caller) -> None:
    if len(memory.text) <= _INLINE_BYTES:
        rules.complete(memory, caller)
    else:
        await asyncio.to_thread(rules.complete, memory, caller)


def as_shown(caller: Caller, memory: api.Memory) -> api.Memory:
    """In its public form. Other owners do not get the source's reference, whose original is not redacted."""
    if kind := memories.KIND_OF_FORM.get(memory.kind):
        memory.kind, memory.form = kind, memory.kind
    if memory.source.reference and memory.owner != caller.owner and not caller.admin:
        memory.source.reference = ""
    return memory
