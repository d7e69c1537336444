"""The store's nodes, behind a cache of recent renderings that also stands in while the store is down."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from agentmem_gateway.clients.outbox import Outbox
from agentmem_gateway.clients.store import Store
from agentmem_gateway.conversation.draft import Draft
from agentmem_gateway.conversation.stored import Rendering
from agentmem_kv.errors import NotFound, Unavailable
from agentmem_kv.internal.v1 import segment_store_pb2 as pb
from agentmem_kv.lru import FairLru
from agentmem_kv.references import rendering_version
from agentmem_kv.text import encode

_CACHE_BYTES = 32 << 20
_ENTRY_OVERHEAD_BYTES = 1000


@dataclass(frozen=True, slots=True)
class _Cached:
    rendering: Rendering
    # Empty until the store has taken the node.
    version: bytes = b""
    # Set if the store could not take it.
    unsaved: Draft | None = None


class Nodes:
    def __init__(self, store: Store) -> None:
        self._store, self._outbox = store, Outbox(store.put_nodes)
        self._cache: FairLru[bytes, _Cached] = FairLru(_CACHE_BYTES)

    def cached(self, tenant: str, ids: Sequence[bytes]) -> dict[bytes, Rendering]:
        """The renderings that the cache has. They may be out of date."""
        return {node_id: entry.rendering for node_id, entry in self._cache.get_many(tenant, ids).items()}

    async def find(self, tenant: str, ids: Sequence[bytes], conversation_id: bytes) -> dict[bytes, Rendering]:
        """The stored renderings, which overrule the cache: another gateway may have replaced one."""
        entries = self._cache.get_many(tenant, ids)
        found = {node_id: entry.rendering for node_id, entry in entries.items()}
        held = {node_id: b"" for node_id in ids if node_id not in entries}
        held |= {node_id: entry.version for node_id, entry in entries.items() if entry.version}
        response = await self._store.get_nodes(tenant, held, conversation_id)
        for node_id in response.missing_ids:
            if found.pop(node_id, None):
                self._cache.discard(tenant, node_id)
        for node in response.changed:
            found[node.id] = self._adopt(tenant, node)
        if not (unsaved := [entry.unsaved for entry in entries.values() if entry.unsaved]):
            return found
        try:
            return found | await self.save(tenant, unsaved)
        except NotFound:  # An unsaved node quotes an original that has been deleted.
            for draft in unsaved:
                self._cache.discard(tenant, draft.id)
            return await self.find(tenant, ids, b"")

    async def save(self, tenant: str, drafts: Sequence[Draft]) -> dict[bytes, Rendering]:
        """Writes the drafts, and returns what is stored. After a race, that is the earlier writer's node.

        Raises NotFound if a draft quotes an original that has just been deleted.
        """
        outcomes = await asyncio.shield(self._write(tenant, drafts, awaited=True))
        return {
            draft.id: Rendering.from_bytes(outcome.rendering) if outcome.rendering else draft.rendering
            for draft, outcome in zip(drafts, outcomes, strict=True)
        }

    async def save_soon(self, tenant: str, drafts: Sequence[Draft]) -> asyncio.Future[Sequence[pb.Node]]:
        """For drafts that a later request could render again. They are written behind the request."""
        if self._outbox.is_behind(tenant):
            await self._outbox.flush(tenant)
        return self._write(tenant, drafts, awaited=False)

    def save_later(self, tenant: str, drafts: Sequence[Draft]) -> None:
        """Keeps the drafts in the cache. The next lookup that finds them there writes them."""
        for draft in drafts:
            # By then another gateway may have gone on without these drafts. Its nodes must stay.
            unsaved = replace(draft, overwrite=False, expected=None)
            self._keep(tenant, _node(draft), _Cached(draft.rendering, unsaved=unsaved))

    async def flush(self, tenant: str | None = None) -> None:
        await self._outbox.flush(tenant)

    def forget_tenant(self, tenant: str) -> None:
        self._cache.discard_where(tenant, lambda _key, _entry: True)

    def forget_saved(self, tenant: str) -> None:
        """After a deletion. What the store has never taken is kept, unless it may quote a deleted memory."""
        self._cache.discard_where(
            tenant, lambda _, entry: not entry.unsaved or bool(entry.rendering.memories)
        )

    def forget_quoting(self, tenant: str, erased: set[str]) -> None:
        """Drops the cached renderings that quote any of these originals or memories."""

        def quotes(rendering: Rendering) -> bool:
            return not erased.isdisjoint([*rendering.memories, *(shown.digest for shown in rendering.quoted)])

        self._cache.discard_where(tenant, lambda _, entry: quotes(entry.rendering))

    def _write(
        self, tenant: str, drafts: Sequence[Draft], *, awaited: bool
    ) -> asyncio.Future[Sequence[pb.Node]]:
        nodes = [_node(draft) for draft in drafts]
        if not awaited:
            for draft, node in zip(drafts, nodes, strict=True):
                self._keep(tenant, node, _Cached(draft.rendering))
        done = self._outbox.add(tenant, nodes, awaited=awaited)
        done.add_done_callback(partial(self._note_written, tenant, drafts, nodes))
        return done

    def _note_written(
        self,
        tenant: str,
        drafts: Sequence[Draft],
        nodes: Sequence[pb.Node],
        done: asyncio.Future[Sequence[pb.Node]],
    ) -> None:
        if isinstance(error := done.exception(), Unavailable):
            self.save_later(tenant, drafts)
            return
        for position, (draft, node) in enumerate(zip(drafts, nodes, strict=True)):
            if error:
                self._cache.discard(tenant, node.id)
            elif (outcome := done.result()[position]).rendering:
                self._adopt(tenant, outcome)
            else:
                self._keep(tenant, node, _Cached(draft.rendering, outcome.version))

    def _adopt(self, tenant: str, node: pb.Node) -> Rendering:
        rendering = Rendering.from_bytes(node.rendering)
        self._keep(tenant, node, _Cached(rendering, node.version))
        return rendering

    def _keep(self, tenant: str, node: pb.Node, entry: _Cached) -> None:
        self._cache.put(tenant, node.id, entry, len(node.rendering) + _ENTRY_OVERHEAD_BYTES)


def _node(draft: Draft) -> pb.Node:
    tool, call_id = (encode(draft.call.name), encode(draft.call.id)) if draft.call else (b"", b"")
    return pb.Node(
        id=draft.id,
        parent_id=draft.parent_id,
        conversation_id=draft.conversation_id,
        rendering=draft.rendering.to_bytes(),
        replace=draft.overwrite,
        memories=draft.rendering.memories,
        replaces_version=rendering_version(draft.expected.to_bytes()) if draft.expected else b"",
        sources=[
            *(pb.Source(digest=shown.digest, tool=tool, call_id=call_id) for shown in draft.rendering.quoted),
            *(pb.Source(holder_id=node_id, digest=digest) for node_id, digest in draft.holders),
        ],
    )
