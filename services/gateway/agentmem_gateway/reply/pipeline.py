"""The whole of a request, from the client's messages to its reply. Read this file first.

`Turn._run` is the outline. Each step that it calls has a file of its own, in `assemble/` or here.
"""

from collections.abc import AsyncGenerator, Sequence
from contextlib import ExitStack, aclosing
from dataclasses import dataclass, replace
from itertools import pairwise

from agentmem_gateway.assemble.assembler import Assembler, Unstored
from agentmem_gateway.assemble.request_store import RequestStore
from agentmem_gateway.clients.catalog import Catalog
from agentmem_gateway.clients.nodes import Nodes
from agentmem_gateway.clients.retriever import Retriever
from agentmem_gateway.clients.store import Store
from agentmem_gateway.conversation import known_clients, recall_tool
from agentmem_gateway.conversation.caller import Caller, Degraded
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.head import HeadAdditions
from agentmem_gateway.engines import asks, telemetry
from agentmem_gateway.engines.upstream import Upstream
from agentmem_gateway.reply.delivery import Delivery
from agentmem_gateway.reply.engine_calls import EngineCalls, safe_name
from agentmem_gateway.reply.extension import Extension
from agentmem_gateway.reply.hidden_rounds import HiddenRounds
from agentmem_gateway.reply.recall import Recall
from agentmem_gateway.reply.record import Result, decisions
from agentmem_gateway.reply.references import Expander
from agentmem_gateway.reply.window import Window
from agentmem_gateway.wire.protocol import Request
from agentmem_gateway.wire.reply import Report
from agentmem_kv.errors import AgentMemError
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject

HELD_HEADER = "x-agentmem-held-ms"
_MODES_THAT_STORE_NOTHING = ("off", "canonical")


@dataclass(frozen=True)
class Pipeline:
    """The parts that all requests share."""

    settings: Settings
    assembler: Assembler
    catalog: Catalog
    store: Store
    nodes: Nodes
    retriever: Retriever
    upstream: Upstream
    extensions: Sequence[Extension]


@dataclass(frozen=True)
class Preview:
    """The request that would go to the engine first."""

    body: JsonObject
    tokens_before: int
    tokens_after: int
    references: list[str]


class Turn:
    """One request of a client, and the one reply that it gets."""

    def __init__(self, pipeline: Pipeline, caller: Caller, request: Request, degraded: Degraded) -> None:
        request = request.with_model(caller.model) if caller.model else request
        request = request if caller.mode == "off" else request.wire.with_tools_in_head(request)
        caller = replace(caller, is_aside=known_clients.is_side_request(request, caller.engine_headers))
        self._pipeline, self._caller, self._request, self._degraded = pipeline, caller, request, degraded
        self._store = RequestStore(pipeline.store, pipeline.nodes, caller, degraded)
        self._engine = EngineCalls(pipeline.upstream, caller, request)
        self._relay = request.wire.relay(request, recall_tool.free_name(request.tools))
        # These are set as the request gets that far.
        self._unstored: Unstored | None = None
        self._window: Window | None = None
        self._conversations: list[Conversation] = []  # One for each engine call.
        self._deliveries: Sequence[Delivery] = ()

    async def run(self) -> AsyncGenerator[JsonObject, None]:
        """Yields the payload of each event of a streamed reply, or else the one whole reply."""
        is_plain = self._caller.mode in _MODES_THAT_STORE_NOTHING
        with ExitStack() as held:
            for extension in self._pipeline.extensions:
                held.enter_context(extension.using_engine(self._caller))
            held.callback(self._engine.leave, calls_tools=False)
            async with aclosing(self._run_plain() if is_plain else self._run()) as payloads:
                async for payload in payloads:
                    yield payload

    async def _run(self) -> AsyncGenerator[JsonObject, None]:
        caller, pipeline, visit = self._caller, self._pipeline, self._engine.visit
        # 1. Build the prompt: a canonical head, views of long results, a fold if needed, and memories.
        self._window = window = await self._assemble()
        for extension in pipeline.extensions:
            await extension.on_request(caller, window)

        # 2. Wait for a seat in an engine's cache. With room, that takes no time.
        prefix = await self._take_seat(window)

        # 3. Call the engine until the model has a reply for the client. Other rounds stay hidden.
        recall = Recall(caller, window, self._store, pipeline.retriever, pipeline.extensions, self._degraded)
        expander = Expander(window, self._store, pipeline.retriever, self._degraded)
        rounds = HiddenRounds(pipeline.settings, window, recall, expander, self._degraded)
        relay = self._relay
        while True:
            relay.start_round()
            (sent, body), has_begun = rounds.next_request(), False
            self._conversations.append(window.conversation)
            try:
                async with aclosing(self._engine.call(sent, body)) as payloads:
                    async for payload in payloads:
                        for visible in relay.add(payload):  # Text streams at once. Calls wait.
                            has_begun = True
                            yield visible
                window.check_taken(sent, self._engine.rounds[-1].prompt_tokens)
            except AgentMemError as error:
                if has_begun or not await visit.move_on(error):
                    await window.recover(error, sent)  # It folds a prompt that is too long, or raises.
                continue
            finally:
                await window.wait_until_saved()
            # 4. Answer the model's recall calls, and expand the references in its other calls.
            if ending := await rounds.end_round(relay.end_round()):
                break

        # 5. Save the reply before the client can answer it. The next request then replays the hidden rounds.
        reply, self._deliveries = ending
        last_prefix, calls = asks.prefix_of(window.conversation), reply.choices[0].message.calls
        self._engine.leave(calls_tools=bool(calls), new_prefix=b"" if last_prefix == prefix else last_prefix)
        for delivery in self._deliveries:
            if await delivery.save(self._store):
                for extension in pipeline.extensions:
                    await extension.on_reply(caller, window.conversation, delivery, window.hidden)

        # 6. Give the client the rest of its reply.
        folded = window.conversation.unfolded is not None
        report = Report(
            rounds.usages,
            *window.token_counts,
            window.token_counts[0] - window.sent_tokens,
            sorted(self._degraded),
            folded,
            decisions(window.conversation),
            self.held_ms,
        )
        for payload in relay.finish(reply, report):
            yield payload

    async def _run_plain(self) -> AsyncGenerator[JsonObject, None]:
        """For the modes that store nothing. The engine's reply passes unchanged."""
        unstored = await self._pipeline.assembler.unstored(self._caller, self._request, self._degraded)
        self._unstored, sent, has_begun = unstored, unstored.request, False
        await self._engine.visit.begin(asks.of_unstored(self._caller, sent, unstored.tokens_after))
        while True:
            try:
                async with aclosing(self._engine.call(sent, sent.wire.write_request(sent))) as payloads:
                    async for payload in payloads:
                        has_begun = True
                        yield payload
                return
            except AgentMemError as error:
                if has_begun or not await self._engine.visit.move_on(error):
                    raise

    async def _take_seat(self, window: Window) -> bytes:
        """Returns the prefix that the scheduler was told of."""
        caller, conversation, visit = self._caller, window.conversation, self._engine.visit
        # A side request, such as for a summary, needs the whole conversation.
        may_fold = not caller.is_aside and (window.limits.may_shorten or bool(conversation.output_markers))
        self._pipeline.upstream.turns.usual_budget = window.limits.fold_tokens
        await visit.begin(
            ask := asks.of_conversation(caller, conversation, window.used_tokens, may_fold=may_fold)
        )
        if budget_tokens := visit.grant.budget_tokens:
            await window.fold_to(budget_tokens)
            telemetry.FOLDS.inc(bool(window.lowered_budget))
        return ask.prefix

    def keep_alive(self) -> Sequence[JsonObject] | None:
        """The events for a client that has had none for a while. None while the prompt is being built."""
        if self._window or self._engine.visit.is_waiting:
            return self._relay.keep_alive()
        return () if self._unstored else None

    @property
    def held_ms(self) -> int:
        return round(1000 * self._engine.visit.held_s)

    async def preview(self, *, saves: bool = True) -> Preview:
        """Does only the first step of `run`. Without `saves`, it starts no conversation."""
        self._store.saves = saves
        wire, tenant, salter = self._request.wire, self._caller.tenant, self._pipeline.upstream.salter
        if self._caller.mode in _MODES_THAT_STORE_NOTHING:
            unstored = await self._pipeline.assembler.unstored(self._caller, self._request, self._degraded)
            body = salter.salted(tenant, wire.write_request(unstored.request))
            return Preview(body, unstored.tokens_before, unstored.tokens_after, [])
        window = await self._assemble()
        await window.wait_until_saved()
        body = salter.salted(tenant, wire.write_request(window.request(spent_tokens=0)))
        return Preview(
            body, *window.token_counts, [shown.reference for shown in window.known.by_digest.values()]
        )

    async def _assemble(self) -> Window:
        caller, pipeline = self._caller, self._pipeline
        additions = HeadAdditions()
        # A side request with tools shares its conversation's head, and so its cached prefix.
        for extension in pipeline.extensions if self._request.tools or not caller.is_aside else ():
            additions = extension.add_to_head(caller, additions)
        assembly = await pipeline.assembler.assemble(
            caller, self._request, additions, self._store, self._degraded
        )
        window = Window(assembly, self._store, pipeline.catalog)
        for extension in pipeline.extensions:
            if offer := await extension.offer(caller, window, self._degraded):
                await window.add_offer(offer)
        return window

    @property
    def token_counts(self) -> tuple[int, int] | None:
        """The size of the client's prompt and of the engine's, once the prompt has been built."""
        if self._unstored:
            return self._unstored.tokens_before, self._unstored.tokens_after
        return self._window.token_counts if self._window else None

    @property
    def conversation_id(self) -> bytes:
        """Empty in the modes that store nothing."""
        return self._window.conversation.id if self._window else b""

    @property
    def headers(self) -> dict[str, str]:
        """For the client: the conversation's id, the time held, and what a router has said so far."""
        named = {"x-agentmem-conversation": self._window.conversation.id.hex()} if self._window else {}
        return named | {HELD_HEADER: str(self.held_ms)} | self._engine.router_headers

    def result(self) -> Result:
        """What happened, however far the request got."""
        window, sent = self._window, self._conversations
        conversations = sent[:1]
        if window and sent and window.conversation.unfolded is not sent[0].unfolded:
            conversations.append(window.conversation)
        folds = [None, *(conversation.unfolded for conversation in sent[: len(self._engine.rounds)])]
        tokens_before, tokens_after = self.token_counts or (None, None)
        return Result(
            tenant=self._caller.tenant,
            owner=self._caller.owner,
            key_name=self._caller.key_name,
            client=self._caller.client,
            model=safe_name(self._request.model),
            mode=self._caller.mode,
            tokens_before=tokens_before,
            tokens_after=(window and window.sent_tokens) or tokens_after,
            first_tokens_after=tokens_after,
            rounds=self._engine.rounds,
            held_ms=self.held_ms,
            grant=self._engine.visit.grant,
            folded_rounds=[index for index, (old, new) in enumerate(pairwise(folds)) if new is not old],
            conversations=conversations,
            digests=list(window.known.by_digest) if window else [],
            hidden=window.hidden if window else [],
            lowered_budget=window.lowered_budget if window else None,
            delivery=next(iter(self._deliveries), None),
        )
