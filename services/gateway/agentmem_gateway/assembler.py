"""Turns the client's request into the engine's: replay what is known, render what is new, freeze it."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile

from agentmem_gateway import chain, expansion, follow_up
from agentmem_gateway.caller import Caller
from agentmem_gateway.catalog import Catalog
from agentmem_gateway.head import Heads
from agentmem_gateway.history import Result, find_results
from agentmem_gateway.messages import calls_of, text_of
from agentmem_gateway.offload import Offloaded, Offloader
from agentmem_gateway.prompt import TEMPLATE_TOKENS, Prompt, Setup
from agentmem_gateway.rendering import Rendering
from agentmem_gateway.request import ChatRequest
from agentmem_gateway.retriever import Retriever
from agentmem_gateway.store import Draft, Store
from agentmem_kv.errors import NotFound, Unavailable
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject

_SHAPING_SETTINGS = {"threshold_tokens", "view_budget", "follow_up_budget", "tool_policies"} | {
    "profile",
    "embedding_model",
    "rerank_model",
    "fusion",
}
_PARALLEL_VIEWS = 4
# No threshold can be set lower.
_ALWAYS_SHORT_TOKENS = 300
# Hashing more than this on the event loop would hold up other clients' streams.
_INLINE_MESSAGES = 200
_INLINE_CHARS = 500_000


@dataclass
class _Work:
    """One assembly. The lists run parallel, with an entry for each message after the head."""

    setup: Setup
    sent: list[JsonObject]
    ids: list[bytes]
    root_id: bytes
    results: dict[int, Result]
    renderings: list[Rendering]
    new: list[int]
    records: list[Draft] = field(default_factory=list)

    def prompt(self) -> Prompt:
        ids = self.ids or [self.root_id]
        prompt = Prompt(self.setup, ids[0], ids[-1])
        for count, (rendering, message) in enumerate(zip(self.renderings, self.sent, strict=True), 1):
            prompt.append(rendering, message, is_last=count == len(self.sent))
        return prompt

    def is_repeatable(self) -> bool:
        """Whether a racing request would render the same, so that the engine need not wait for the store.

        A view depends on which stages met their deadline, and a long result may or may not become one.
        """
        return not self.setup.caller.degraded and not any(
            index in self.results and self.renderings[index].tokens_before > _ALWAYS_SHORT_TOKENS
            for index in self.new
        )

    def excess_tokens(self) -> int:
        """How far the prompt and its reply overrun the context. Not positive if they fit, or may."""
        used = self.setup.head.tokens_after + sum(
            each.tokens_after + TEMPLATE_TOKENS for each in self.renderings
        )
        context = self.setup.model.context_tokens
        return used + (self.setup.request.max_tokens or 0) - context if context else 0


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

    async def assemble(self, caller: Caller, request: ChatRequest) -> Prompt:
        model = await self._catalog.lookup(request.model)
        head = await self._heads.canonical(caller, request, model.counter)
        identity = [caller.tenant, caller.owner, request.body.get("user"), request.body.get("cache_salt")]
        scope_id = chain.derive(b"", identity, request.model, head.recall_name, caller.mode, self._shaping)
        setup = Setup(caller, request, model, head, scope_id)
        try:
            return await self._build(setup)
        except NotFound:
            # An original was deleted meanwhile. The request still holds it, so it is stored again.
            return await self._build(setup)

    async def _build(self, setup: Setup) -> Prompt:
        sent = setup.request.messages[len(setup.head.messages) :]
        chain_ids = await _chain_ids(setup, sent)
        work = await self._render(setup, sent, chain_ids)
        if work.new and not work.is_repeatable():
            await self._freeze(work)
            return work.prompt()
        prompt = work.prompt()
        prompt.freezing = self._freeze_meanwhile(work) if work.new else None
        return prompt

    async def _render(self, setup: Setup, sent: list[JsonObject], chain_ids: list[bytes]) -> _Work:
        held = self._store.held(setup.caller, ids := chain_ids[1:])
        conversation_id = (ids or chain_ids)[0]
        if not (len(held) == len(ids) - 1 and ids[-1] not in held and sent[-1]["role"] == "user"):
            return await self._render_new(
                setup, sent, chain_ids, await self._store.find(setup.caller, ids, conversation_id)
            )
        # Only a question is new, as far as the cache knows. Evidence is sought while the store confirms it.
        lookup = asyncio.create_task(self._store.find(setup.caller, ids, conversation_id))
        try:
            guess = await self._render_new(setup, sent, chain_ids, held)
        finally:
            known = await lookup
        return guess if known == held else await self._render_new(setup, sent, chain_ids, known)

    async def _render_new(
        self, setup: Setup, sent: list[JsonObject], chain_ids: list[bytes], known: dict[bytes, Rendering]
    ) -> _Work:
        """Each message that is not known starts out as itself."""
        root_id, *ids = chain_ids
        new = [index for index, node_id in enumerate(ids) if node_id not in known]
        sizes = await setup.count_each([[sent[index]] for index in new])
        known = known | {
            ids[at]: Rendering([sent[at]], size, size) for at, size in zip(new, sizes, strict=True)
        }
        work = _Work(setup, sent, ids, root_id, find_results(sent), [known[each] for each in ids], new)
        if new:
            await self._fold_back_arguments(work)
            await self._offload(work)
            await self._follow_up(work)
        return work

    def _freeze_meanwhile(self, work: _Work) -> asyncio.Task[None]:
        async def freeze() -> None:
            with suppress(NotFound):  # It quotes an original that has just been deleted.
                await self._freeze(work)

        # It goes on even if the client leaves.
        self._freezing.add(task := asyncio.create_task(freeze()))
        task.add_done_callback(self._freezing.discard)
        return task

    async def _fold_back_arguments(self, work: _Work) -> None:
        scope_id = work.setup.scope_id
        callers = [index for index in work.new if work.sent[index].get("tool_calls")]
        ids = [
            expansion.record_id(scope_id, call) for index in callers for call in calls_of(work.sent[index])
        ]
        if records := await self._store.find(work.setup.caller, ids):
            for index in callers:
                work.renderings[index] = expansion.fold_back(scope_id, work.renderings[index], records)

    async def _offload(self, work: _Work) -> None:
        slots = asyncio.Semaphore(_PARALLEL_VIEWS)

        async def offload(index: int) -> Offloaded | None:
            async with slots:
                size_tokens = work.renderings[index].tokens_before
                return await self._offloader.offload(
                    work.setup, work.sent[index], work.results[index], size_tokens
                )

        chosen = self._choose_results(work)
        outcomes = await asyncio.gather(*map(offload, chosen))
        for index, outcome in zip(chosen, outcomes, strict=True):
            if outcome:
                work.renderings[index] = outcome.rendering
                work.records += outcome.records
        if None in outcomes and work.excess_tokens() > 0:
            raise Unavailable("The store is unavailable, and without it this prompt does not fit the context")

    def _choose_results(self, work: _Work) -> list[int]:
        sizes = {index: work.renderings[index].tokens_before for index in work.new if index in work.results}
        long = [index for index, size in sizes.items() if self._offloader.is_long(work.results[index], size)]
        if work.setup.request.can_recall or work.setup.caller.mode == "always":
            return long
        # The model could not read the rest, so only as much is offloaded as the context demands.
        chosen, excess = [], work.excess_tokens()
        for index in sorted(long, key=lambda each: -sizes[each]):
            if excess > 0:
                chosen.append(index)
                excess -= sizes[index] - self._offloader.budget(work.results[index], sizes[index])
        return chosen

    async def _follow_up(self, work: _Work) -> None:
        # Earlier questions have had their answers. A reminder or a prefill may follow the open ones.
        asked: list[int] = []
        new = set(work.new)
        for index in takewhile(new.__contains__, reversed(range(len(work.sent)))):
            message, is_last = work.sent[index], index == len(work.sent) - 1
            if message["role"] == "tool" or (
                message["role"] == "assistant" and (not is_last or calls_of(message))
            ):
                break
            asked += [index] * (message["role"] == "user")
        if asked:
            question = "\n".join(text_of(work.sent[index]) for index in reversed(asked))
            results = follow_up.current_results(work.results, work.renderings)
            work.renderings[asked[0]] = await follow_up.add_evidence(
                self._retriever,
                work.prompt(),
                work.renderings[asked[0]],
                question,
                results,
                self._follow_up_budget,
            )

    async def _freeze(self, work: _Work) -> None:
        parents = [work.root_id, *work.ids]
        drafts = [
            Draft(
                work.ids[index],
                work.renderings[index],
                parents[index],
                work.ids[0],
                work.results[index].call if index in work.results else None,
            )
            for index in work.new
        ]
        standing = await self._store.freeze(work.setup.caller, drafts + work.records)
        for index in work.new:
            work.renderings[index] = standing[work.ids[index]]


async def _chain_ids(setup: Setup, sent: list[JsonObject]) -> list[bytes]:
    """The root's id, then each message's."""
    root_id = chain.derive(setup.scope_id, setup.head.digest)
    chars = sum(len(text_of(each)) + sum(len(call.arguments) for call in calls_of(each)) for each in sent)
    if len(sent) <= _INLINE_MESSAGES and chars <= _INLINE_CHARS:
        return [root_id, *chain.node_ids(root_id, sent)]
    return [root_id, *await asyncio.to_thread(chain.node_ids, root_id, sent)]
