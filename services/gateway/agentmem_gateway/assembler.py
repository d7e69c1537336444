"""Turns the client's request into the engine's: replay what is known, render what is new, freeze it."""

import asyncio
from contextlib import suppress
from itertools import takewhile

from agentmem_gateway import chain, expansion, folding, follow_up
from agentmem_gateway.caller import Caller
from agentmem_gateway.catalog import Catalog
from agentmem_gateway.chain import Chain
from agentmem_gateway.conversation import Conversation
from agentmem_gateway.head import Heads
from agentmem_gateway.history import find_results
from agentmem_gateway.messages import calls_of, text_of
from agentmem_gateway.offload import Offloader
from agentmem_gateway.prompt import Prompt, Setup
from agentmem_gateway.rendering import Rendering
from agentmem_gateway.request import ChatRequest
from agentmem_gateway.retriever import Retriever
from agentmem_gateway.store import Store
from agentmem_kv.errors import NotFound, Unavailable
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject

_SHAPING_SETTINGS = {"threshold_tokens", "view_budget", "follow_up_budget", "tool_policies"} | {
    "profile",
    "embedding_model",
    "rerank_model",
    "fusion",
}
# No threshold can be set lower.
_ALWAYS_SHORT_TOKENS = 300
# Hashing more than this on the event loop would hold up other clients' streams.
_INLINE_MESSAGES = 200
_INLINE_CHARS = 500_000


class Assembler:
    def __init__(
        self, settings: Settings, catalog: Catalog, heads: Heads, store: Store, retriever: Retriever
    ) -> None:
        self._catalog, self._heads, self._store, self._retriever = catalog, heads, store, retriever
        self._offloader = Offloader(settings, store, retriever)
        self._freezing: set[asyncio.Task[None]] = set()
        self._follow_up_budget = settings.follow_up_budget
        # Without defaults, so that a release that adds a setting still finds stored conversations.
        self._shaping = settings.model_dump(include=_SHAPING_SETTINGS, exclude_defaults=True)

    async def assemble(self, caller: Caller, request: ChatRequest) -> tuple[Conversation, Prompt]:
        model = await self._catalog.lookup(request.model)
        head, per_request = await self._heads.canonical(caller, request, model.counter)
        identity = [caller.tenant, caller.owner, request.body.get("user"), request.body.get("cache_salt")]
        identity += [caller.scope.name, caller.scope.inject] if caller.scope.name else []
        scope_id = chain.derive(b"", identity, request.model, head.recall_name, caller.mode, self._shaping)
        setup = Setup(caller, request, model, head, scope_id, per_request)
        try:
            return await self._build(setup)
        except NotFound:
            # An original was deleted meanwhile. The request still holds it, so it is stored again.
            return await self._build(setup)

    async def _build(self, setup: Setup) -> tuple[Conversation, Prompt]:
        sent = setup.request.messages[setup.head.length :]
        conversation = await self._render(setup, sent, await _chain(setup, sent))
        limit = setup.limit_tokens
        too_long = limit is not None and conversation.used_tokens() > limit
        if conversation.new and not too_long and _is_repeatable(conversation):
            prompt = conversation.prompt()
            prompt.freezing = self._freeze_meanwhile(conversation)
            return conversation, prompt
        await self._freeze(conversation)
        if limit is not None and too_long:
            await folding.fold(conversation, self._store, limit, limit // 2)
        window = setup.model.window_tokens
        if window and conversation.used_tokens() > window and self._store.is_down_for(setup.caller):
            raise Unavailable("The store is unavailable, and without it this prompt does not fit the context")
        return conversation, conversation.prompt()

    async def _render(self, setup: Setup, sent: list[JsonObject], linked: Chain) -> Conversation:
        caller, ids, conversation_id = setup.caller, linked.ids, b"".join(linked.ids[:1])
        held = self._store.held(caller, ids)
        if not (len(held) == len(ids) - 1 and ids[-1] not in held and sent[-1]["role"] == "user"):
            return await self._render_new(
                setup, sent, linked, await self._store.find(caller, ids, conversation_id)
            )
        # Only a question is new, as far as the cache knows. Evidence is sought while the store confirms it.
        lookup = asyncio.create_task(self._store.find(caller, ids, conversation_id))
        try:
            guess = await self._render_new(setup, sent, linked, held)
        finally:
            known = await lookup
        return guess if known == held else await self._render_new(setup, sent, linked, known)

    async def _render_new(
        self, setup: Setup, sent: list[JsonObject], linked: Chain, known: dict[bytes, Rendering]
    ) -> Conversation:
        """Each message that is not known starts out as itself."""
        ids = linked.ids
        new = [index for index, node_id in enumerate(ids) if node_id not in known]
        sizes = await setup.count_each([[sent[index]] for index in new])
        known = known | {
            ids[at]: Rendering([sent[at]], size, size) for at, size in zip(new, sizes, strict=True)
        }
        renderings = [known[each] for each in ids]
        conversation = Conversation(
            setup, sent, linked.root_id, ids, linked.prints, find_results(sent), renderings, new
        )
        if new:
            await expansion.fold_back(conversation, self._store)
            await self._offloader.offload_new(conversation)
            await self._follow_up(conversation)
        return conversation

    def _freeze_meanwhile(self, conversation: Conversation) -> asyncio.Task[None]:
        async def freeze() -> None:
            with suppress(NotFound):  # It quotes an original that has just been deleted.
                await self._freeze(conversation)

        # It goes on even if the client leaves.
        self._freezing.add(task := asyncio.create_task(freeze()))
        task.add_done_callback(self._freezing.discard)
        return task

    async def _follow_up(self, conversation: Conversation) -> None:
        # Earlier questions have had their answers. A reminder or a prefill may follow the open ones.
        asked: list[int] = []
        new, sent = set(conversation.new), conversation.sent
        for index in takewhile(new.__contains__, reversed(range(len(sent)))):
            message, is_last = sent[index], index == len(sent) - 1
            if message["role"] == "tool" or (
                message["role"] == "assistant" and (not is_last or calls_of(message))
            ):
                break
            asked += [index] * (message["role"] == "user")
        if asked:
            question = "\n".join(text_of(sent[index]) for index in reversed(asked))
            await follow_up.add_evidence(
                self._retriever, self._store, conversation, asked[0], question, self._follow_up_budget
            )

    async def _freeze(self, conversation: Conversation) -> None:
        drafts = [conversation.draft(index) for index in conversation.new]
        standing = await self._store.freeze(conversation.setup.caller, drafts + conversation.records)
        for index in conversation.new:
            conversation.renderings[index] = standing[conversation.ids[index]]


def _is_repeatable(conversation: Conversation) -> bool:
    """Whether a racing request would render the same, so that the engine need not wait for the store.

    A view depends on which stages met their deadline, and a long result may or may not become one.
    """
    return not conversation.setup.caller.degraded and not any(
        index in conversation.results and conversation.renderings[index].tokens_before > _ALWAYS_SHORT_TOKENS
        for index in conversation.new
    )


async def _chain(setup: Setup, sent: list[JsonObject]) -> Chain:
    root_id = chain.derive(setup.scope_id, setup.head.digest)
    if (
        len(sent) <= _INLINE_MESSAGES
        and sum(len(text_of(each)) + sum(len(call.arguments) for call in calls_of(each)) for each in sent)
        <= _INLINE_CHARS
    ):
        return chain.link(root_id, sent)
    return await asyncio.to_thread(chain.link, root_id, sent)
