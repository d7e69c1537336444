"""Turning the client's request into a conversation: replay what is known, render what is new, save it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from agentmem_gateway.assemble import echoed_calls, follow_up, pointers, shorter, showing
from agentmem_gateway.assemble.fold.make import fold
from agentmem_gateway.assemble.head import Heads
from agentmem_gateway.assemble.offload import Offloader
from agentmem_gateway.assemble.request_store import RequestStore
from agentmem_gateway.clients.catalog import Catalog
from agentmem_gateway.clients.retriever import Retriever
from agentmem_gateway.conversation import recall_tool, stored
from agentmem_gateway.conversation.caller import Caller, Degraded
from agentmem_gateway.conversation.conversation import Conversation, Node
from agentmem_gateway.conversation.draft import Draft
from agentmem_gateway.conversation.head import Head, HeadAdditions
from agentmem_gateway.conversation.history import find_origins
from agentmem_gateway.conversation.prompt import with_per_request_text
from agentmem_gateway.conversation.stored import Rendering
from agentmem_gateway.conversation.tokens import KnownCounts, Limits, count_chars, count_each
from agentmem_gateway.wire.message import Message
from agentmem_gateway.wire.protocol import Request, Wire
from agentmem_kv.errors import NotFound
from agentmem_kv.settings import Settings

# If the cache lacks no more messages than this, they are probably new.
_PROBABLY_NEW = 64
# Hashing more than this on the event loop would hold up other clients' streams.
_INLINE_MESSAGES = 200
_INLINE_CHARS = 500_000
_INLINE_RESULT_CHARS = 6000


@dataclass(frozen=True)
class Assembly:
    conversation: Conversation
    limits: Limits
    # Set if the new nodes are still being saved. It gives the conversation as the store has it.
    saving: asyncio.Task[Conversation] | None = None


@dataclass(frozen=True)
class Unstored:
    """The engine's request in a mode that stores nothing. At most its head differs from the client's."""

    request: Request
    tokens_before: int
    tokens_after: int


@dataclass(frozen=True)
class _Link:
    """A message with its place in the chain of node ids."""

    id: bytes
    sent: Message
    fingerprint: int


class Assembler:
    def __init__(self, settings: Settings, catalog: Catalog, heads: Heads, retriever: Retriever) -> None:
        self._settings, self._catalog, self._heads, self._retriever = settings, catalog, heads, retriever
        self._shaping, self._counts = stored.shaping_settings(settings), KnownCounts()
        self._saving: set[asyncio.Task[Conversation]] = set()

    async def unstored(self, caller: Caller, request: Request, degraded: Degraded) -> Unstored:
        """For the modes `off` and `canonical`."""
        counter = (await self._catalog.lookup(request.model)).counter
        before = await self._counts.of_request(caller.tenant, counter, request.messages, request.tools)
        if caller.mode == "off":
            return Unstored(request, before, before)
        head = await self._heads.canonical(caller.tenant, request, None, counter, degraded)
        messages = [*head.messages, *request.messages[head.length :]]
        newest = max((index for index, sent in enumerate(messages) if sent.role != "assistant"), default=-1)
        messages = with_per_request_text(request.wire, messages, newest, head.per_request)
        after = before - head.tokens_before + head.tokens_after + head.per_request_tokens
        return Unstored(replace(request, messages=messages, tools=head.tools), before, after)

    async def assemble(
        self,
        caller: Caller,
        request: Request,
        additions: HeadAdditions,
        store: RequestStore,
        degraded: Degraded,
    ) -> Assembly:
        model = await self._catalog.lookup(request.model)
        head = await self._heads.canonical(caller.tenant, request, additions, model.counter, degraded)
        namespace_id = stored.namespace_id(caller, request, head.recall_name, self._shaping)
        root_id, sent = stored.root_id(namespace_id, head.digest), request.messages[head.length :]
        start = Conversation(
            caller.tenant,
            caller.owner,
            request,
            head,
            model.counter,
            namespace_id,
            root_id,
            (),
            {},
            output_markers=self._settings.output_markers,
        )
        can_recall = recall_tool.is_offered(request) and request.free_to_call
        limits = Limits(
            model.window_tokens,
            self._settings.context_budget,
            request.max_tokens,
            may_shorten=can_recall or caller.mode == "always",
        )
        if len(sent) <= _INLINE_MESSAGES and count_chars(sent) <= _INLINE_CHARS:
            links = _link(request.wire, root_id, sent)
        else:
            links = await asyncio.to_thread(_link, request.wire, root_id, sent)
        head_of = partial(self._heads.canonical, caller.tenant, request, additions, model.counter, degraded)
        try:
            return await self._build(start, head_of, links, limits, store, degraded)
        except NotFound:
            # An original was deleted meanwhile. The request still holds its text, so it is stored again.
            return await self._build(start, head_of, links, limits, store, degraded)

    async def _build(
        self,
        start: Conversation,
        head_of: Callable[[int], Awaitable[Head]],
        links: Sequence[_Link],
        limits: Limits,
        store: RequestStore,
        degraded: Degraded,
    ) -> Assembly:
        """`start` is the conversation before its first message. `head_of` gives an edition's head."""
        ids = [link.id for link in links]

        async def render(known: dict[bytes, Rendering]) -> tuple[Conversation, list[Draft]]:
            conversation = await _replay(start, links, known)
            if links and (edition := conversation.nodes[0].rendering.edition) != stored.EDITION:
                conversation = replace(conversation, head=await head_of(edition))
            return await self._render_new(conversation, limits, store, degraded)

        if len(cached := store.cached(ids)) == len(ids) - 1 and _asks_anew(links[-1], cached):
            # By the cache, only a question is new. Its evidence is sought while the store confirms that.
            lookup = asyncio.create_task(store.find_nodes(ids, []))
            try:
                guess = await render(cached)
            finally:
                known = await lookup
            conversation, records = guess if known == cached else await render(known)
        else:
            conversation, records = await render(
                await store.find_nodes(ids, _record_ids(start, links, cached))
            )

        limit = limits.fold_tokens
        too_long = limit is not None and conversation.used_tokens > limit
        new = [conversation.nodes[position] for position in conversation.new_positions]
        # How a long result is shown depends on the room and on deadlines, so a racing request may differ.
        if new and not (too_long or degraded or any(node.rendering.decision for node in new)):
            if any(node.rendering.shown for node in new):
                return Assembly(conversation, limits, self._save_meanwhile(conversation, records, store))
            await store.save_soon([*map(conversation.draft, conversation.new_positions)])
            return Assembly(conversation, limits)
        conversation = await _save(conversation, records, store)
        if limit is not None and too_long:
            conversation = await fold(conversation, store, limits, limit)
        if store.is_down and limits.window_tokens and conversation.used_tokens > limits.window_tokens:
            raise store.no_room()
        return Assembly(conversation, limits)

    async def _render_new(
        self, conversation: Conversation, limits: Limits, store: RequestStore, degraded: Degraded
    ) -> tuple[Conversation, list[Draft]]:
        """Returns the conversation with its new messages rendered, and loose records to save with them."""
        if not conversation.new_positions:
            return conversation, []
        conversation = conversation.with_renderings(
            await echoed_calls.restore_references(conversation, store)
        )
        results = [conversation.sent[position] for position in conversation.new_results]
        shorten = partial(shorter.render, conversation, self._settings)
        is_quick = len(results) <= _INLINE_MESSAGES and count_chars(results) <= _INLINE_RESULT_CHARS
        conversation = conversation.with_renderings(
            shorten() if is_quick else await asyncio.to_thread(shorten)
        )
        decided = showing.decide(conversation, self._settings, limits)
        shown, records = await Offloader(store, self._retriever, degraded).render(conversation, decided)
        conversation = conversation.with_renderings(shown)
        if positions := pointers.candidates(conversation, self._settings):
            pointed = await asyncio.to_thread(pointers.render, conversation, positions)
            conversation = conversation.with_renderings(pointed)
        budget_tokens = self._settings.follow_up_budget
        if budget_tokens is None:
            budget_tokens = self._settings.view_budget
        evidence = await follow_up.find_evidence(
            conversation, budget_tokens, store, self._retriever, degraded
        )
        return conversation.with_renderings(evidence), records

    def _save_meanwhile(
        self, conversation: Conversation, records: list[Draft], store: RequestStore
    ) -> asyncio.Task[Conversation]:
        async def save() -> Conversation:
            with suppress(NotFound):  # A new node quotes an original that has just been deleted.
                return await _save(conversation, records, store)
            return conversation

        # The task is held here, so that it finishes even if the client leaves.
        self._saving.add(task := asyncio.create_task(save()))
        task.add_done_callback(self._saving.discard)
        return task


def _link(wire: Wire, root_id: bytes, sent: Sequence[Message]) -> list[_Link]:
    links, node_id = [], root_id
    for message in sent:
        identity = wire.identity(message)
        node_id = stored.node_id(node_id, identity)
        links.append(_Link(node_id, message, hash(identity)))
    return links


async def _replay(start: Conversation, links: Sequence[_Link], known: dict[bytes, Rendering]) -> Conversation:
    """A known message gets its stored rendering. A new message starts out rendered as itself."""
    new = [link for link in links if link.id not in known]
    sizes = await count_each(start.counter, [link.sent for link in new])
    renderings = known | {
        link.id: Rendering([link.sent], size, size) for link, size in zip(new, sizes, strict=True)
    }
    nodes = [
        Node(link.id, link.sent, link.fingerprint, renderings[link.id], is_new=link.id not in known)
        for link in links
    ]
    return replace(start, nodes=nodes, origins=find_origins([link.sent for link in links]))


async def _save(conversation: Conversation, records: list[Draft], store: RequestStore) -> Conversation:
    """If another request has rendered a message first, the conversation takes that rendering."""
    drafts = {position: conversation.draft(position) for position in conversation.new_positions}
    standing = await store.save([*drafts.values(), *records])
    return conversation.with_renderings(
        {
            position: standing[draft.id]
            for position, draft in drafts.items()
            if standing[draft.id] is not draft.rendering
        }
    )


def _asks_anew(link: _Link, cached: dict[bytes, Rendering]) -> bool:
    return link.id not in cached and link.sent.role == "user"


def _record_ids(start: Conversation, links: Sequence[_Link], cached: dict[bytes, Rendering]) -> list[bytes]:
    """The records that the new messages will need, so that one lookup serves for all."""
    if len(links) - len(cached) > _PROBABLY_NEW:
        return []
    parents = [start.root_id, *(link.id for link in links)]
    return [
        record_id
        for parent_id, link in zip(parents, links, strict=False)
        if link.id not in cached
        for record_id in echoed_calls.record_ids(start.namespace_id, parent_id, link.sent)
    ]
