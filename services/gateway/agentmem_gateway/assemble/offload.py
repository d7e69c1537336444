"""Offloading: storing a long tool result, and showing the model a compact form or a view of it."""

import asyncio
import hashlib
from dataclasses import replace

from agentmem_gateway.assemble import repeats
from agentmem_gateway.assemble.request_store import RequestStore
from agentmem_gateway.assemble.showing import Hint, Whole, because_it_is
from agentmem_gateway.clients import retriever as retriever_client
from agentmem_gateway.clients.retriever import Excerpt, Retriever
from agentmem_gateway.conversation.caller import Degraded
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.draft import Draft
from agentmem_gateway.conversation.stored import EDITION, Decision, Rendering, Shown, derive, view_ids
from agentmem_gateway.conversation.tokens import count_all
from agentmem_kv.errors import Corrupt, Unavailable
from agentmem_kv.internal.v1.retriever_pb2 import FORM_COMPACT, FORM_WHOLE
from agentmem_kv.references import LARGE_CHARS, MIN_DIGITS, SCHEME, omission
from agentmem_kv.text import encode
from agentmem_kv.tokens import TokenCounter

_PARALLEL_VIEWS = 4
# Without the retriever, a longer result of an unknown kind is taken for data.
_UNJUDGED_TOKENS = 8000


class Offloader:
    """For one request."""

    def __init__(self, store: RequestStore, retriever: Retriever, degraded: Degraded) -> None:
        self._store, self._retriever, self._degraded = store, retriever, degraded

    async def render(
        self, conversation: Conversation, decided: dict[int, Whole | Hint]
    ) -> tuple[dict[int, Rendering], list[Draft]]:
        """Renderings for these results, by position, and loose records of the views among them."""
        slots, by_text = asyncio.Semaphore(_PARALLEL_VIEWS), dict[str, dict[int, Hint]]()
        renderings, records = dict[int, Rendering](), list[Draft]()
        for position, decision in sorted(decided.items()):
            if isinstance(decision, Whole):
                renderings[position] = _whole(conversation, position, decision.reason)
            else:
                by_text.setdefault(conversation.nodes[position].sent.text, {})[position] = decision

        async def render_copies(hints: dict[int, Hint]) -> None:
            """Copies of one result are rendered in order, because each points to the views before it."""
            current, last = conversation, max(hints)
            async with slots:
                for position, hint in hints.items():
                    renderings[position], made = await self._render(current, position, hint)
                    records.extend(made)
                    if position != last:
                        current = current.with_renderings({position: renderings[position]})

        await asyncio.gather(*map(render_copies, by_text.values()))
        return renderings, records

    async def _render(
        self, conversation: Conversation, position: int, hint: Hint
    ) -> tuple[Rendering, list[Draft]]:
        node = conversation.nodes[position]
        if copies := repeats.earlier_copies(conversation, position):
            repeat = await repeats.render_repeat(
                conversation, position, copies, hint.view_tokens, self._retriever, self._degraded
            )
            return replace(repeat, decision=Decision("repeat", "the prompt shows it already")), []
        async with self._retriever.turn(conversation.tenant, len(node.sent.text)):
            view, records = await self._store_and_view(conversation, position, hint)
        if not view.shown:
            return view, records
        message = conversation.wire.with_text(node.sent, view.own.text)
        before = node.rendering.tokens_before
        return replace(view, messages=[message], tokens_before=before, edition=EDITION), records

    async def _store_and_view(
        self, conversation: Conversation, position: int, hint: Hint
    ) -> tuple[Rendering, list[Draft]]:
        """Unless the result is large, its view is written while it is stored, and used only once it is."""
        text, origin = conversation.nodes[position].sent.text, conversation.origins[position]
        first_line = hint.first_line if hint.first_line > 1 else 0
        original = expected = early = None
        if len(text) <= LARGE_CHARS and not self._store.is_down:
            digest = hashlib.sha256(data := encode(text)).hexdigest()
            expected = Shown(SCHEME + digest[:MIN_DIGITS], digest, first_line=first_line)
            early = asyncio.create_task(self._new_view(conversation, position, expected, hint, data))
        try:
            original = replace(await self._store.put_original(text), first_line=first_line)
            # Through these ids, a client that trims its history finds the same view again. If the question
            # has been trimmed away too, the call alone identifies the view.
            ids = view_ids(
                conversation.namespace_id, original.digest, origin.query(), hint.view_tokens, origin.call
            )
            if known := await self._store.find_view(original, ids[0] if origin.question else ids[1]):
                return known, []
            view = await (
                early
                if early and original == expected
                else self._new_view(conversation, position, original, hint)
            )
        except Unavailable:  # No reference may be shown to an original that is not stored.
            return _whole(conversation, position, "the store is down"), []
        finally:
            if early:
                early.cancel()
            if expected and not original:
                self._retriever.forget_soon(conversation.tenant, expected.digest)
        if not view.shown:  # The node holds the text itself, so it and the original are deleted together.
            node_id = conversation.nodes[position].id
            holders = ((node_id, original.digest),)
            link = Draft(
                derive(node_id, "stored"), Rendering([], 0, 0, (original,)), overwrite=True, holders=holders
            )
            return view, [link]
        records = [Draft(view_id, view, call=origin.call, overwrite=True) for view_id in ids]
        return view, [] if self._degraded else records

    async def _new_view(
        self, conversation: Conversation, position: int, original: Shown, hint: Hint, data: bytes = b""
    ) -> Rendering:
        node, query = conversation.nodes[position], conversation.origins[position].query()
        try:
            excerpt = await self._retriever.view(
                conversation.tenant,
                original,
                query,
                conversation.style(hint.view_tokens),
                data_tokens=hint.data_tokens,
                working_tokens=hint.working_tokens,
                presumed=hint.presumed,
                data=data,
            )
        except (Unavailable, Corrupt):
            self._degraded.add(retriever_client.PART)
            most = hint.working_tokens if hint.presumed else min(hint.working_tokens, _UNJUDGED_TOKENS)
            if node.rendering.tokens_after <= most:
                return _whole(conversation, position, "the retriever is down")
            excerpt = Excerpt(
                _head_and_tail(node.sent.text, original, conversation.counter, hint.view_tokens), original
            )
        self._degraded.update(excerpt.degraded)
        if excerpt.form == FORM_WHOLE:
            reason = because_it_is(excerpt.material) if excerpt.material else "a view would save too little"
            return _whole(conversation, position, reason)
        if excerpt.form == FORM_COMPACT:
            decision = Decision("compact", "all of it fits once it is rewritten")
        elif excerpt.material and hint.working_tokens > hint.data_tokens:
            decision = Decision("view", because_it_is(excerpt.material, hint.working_tokens))
        else:
            decision = Decision("view", hint.reason)
        messages = [conversation.wire.make_result("", excerpt.text)]
        view_tokens = excerpt.tokens or await count_all(conversation.counter, messages)
        return Rendering(
            messages, node.rendering.tokens_before, view_tokens, (excerpt.shown,), decision=decision
        )


def _whole(conversation: Conversation, position: int, reason: str) -> Rendering:
    return replace(conversation.nodes[position].rendering, decision=Decision("whole", reason))


def _head_and_tail(text: str, original: Shown, counter: TokenCounter, budget_tokens: int) -> str:
    """The view of last resort, for when no retriever answers."""
    title = f"[Excerpt of {original.reference}: the start and end of {len(text)} characters.]"
    room = budget_tokens - counter.count(f"{title}\n{omission(f'{len(text)} characters omitted')}\n\n")
    head = text[: counter.fitting_chars(text, room * 2 // 3)]
    tail = text[-min(len(head) // 2 + 1, len(text) - len(head)) :]
    while len(tail) > 1 and counter.count(tail) > room // 3:
        tail = tail[len(tail) // 4 + 1 :]
    return "\n".join([title, head, omission(f"{len(text) - len(head) - len(tail)} characters omitted"), tail])
