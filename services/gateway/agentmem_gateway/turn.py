"""One reply: call the engine, serve its recall calls in hidden rounds, record what the client gets."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, field

from agentmem_gateway import chain, expansion, recall_tool, telemetry
from agentmem_gateway.context import Context
from agentmem_gateway.engine import EngineRefusal
from agentmem_gateway.expansion import BadCall, Expander, Expansion
from agentmem_gateway.memory.injection import Injector
from agentmem_gateway.messages import (
    REASONING_FIELDS,
    Call,
    calls_of,
    made_call_id,
    tool_result,
    with_arguments,
)
from agentmem_gateway.recall import Answer, answer_recall, question_to_memory
from agentmem_gateway.rendering import Rendering
from agentmem_gateway.retriever import Retriever
from agentmem_gateway.store import Draft, Store
from agentmem_gateway.stream import StreamedRound, closing_chunks
from agentmem_gateway.upstream import Upstream
from agentmem_gateway.usage import Usage
from agentmem_kv.errors import EngineUnreachable, NotFound
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject

ROUND_LIMIT = "round_limit"
MAX_RECALLS_PER_ROUND = 16
# Room for a recall call, and for a reply to its answer.
_ROUND_TOKENS = 300
_TEXT_FIELDS = ("content", *REASONING_FIELDS)
_LIMIT_REACHED = "Recall limit reached. Answer with what you have."
_NOT_RUN = "Not run, because another call of this step was invalid. Make this call again."


@dataclass(frozen=True)
class _Sorted:
    """A round's calls, by where they go."""

    recalls: list[JsonObject] = field(default_factory=list)
    for_client: list[tuple[JsonObject, Expansion]] = field(default_factory=list)
    # Complaints, by the call's position in the round.
    bad: dict[int, str] = field(default_factory=dict)


class Turn:
    def __init__(
        self,
        settings: Settings,
        context: Context,
        upstream: Upstream,
        store: Store,
        retriever: Retriever,
        memory: Injector,
    ) -> None:
        self._memory = memory
        self._settings, self._context = settings, context
        self._upstream, self._store, self._retriever = upstream, store, retriever
        self._setup, self._request = context.prompt.setup, context.prompt.setup.request
        # Also where the tool is not offered: follow-up evidence shows it, and the model may copy that.
        self._recall_name = recall_tool.free_name(self._request.tools)
        self._usage = Usage()
        self._spent_tokens = self._recalls = 0

    async def run(self) -> AsyncGenerator[JsonObject, None]:
        """Yields the chunks of a streamed reply, or else the one whole reply."""
        identity: JsonObject = {}
        opened: set[int] = set()
        options = self._request.stream_options
        while True:
            streamed = StreamedRound(opened, running_usage=bool(options.get("continuous_usage_stats")))
            replies = self._upstream.chat(self._setup.caller, body := self._body())
            try:
                async for reply in replies:
                    identity = identity or {name: reply[name] for name in ("id", "created") if name in reply}
                    if self._request.stream and (visible := streamed.add(reply)):
                        yield visible | identity
            except EngineRefusal as refusal:
                await self._context.recover(refusal, body)
                continue
            finally:
                await replies.aclose()
                await self._context.prompt.frozen()
            completion = streamed.completion() if self._request.stream else reply
            if (choices := await self._end_round(completion)) is not None:
                break
        usage = self._usage.report(
            tokens_before=self._context.prompt.tokens_before,
            tokens_after=self._context.tokens_after,
            degraded=sorted(self._setup.caller.degraded),
            **({} if self._context.conversation.folded_from is None else {"folded": True}),
        )
        completion = completion | identity | {"choices": choices} | ({"usage": usage} if usage else {})
        if not self._request.stream:
            yield completion
            return
        if degraded := sorted(self._setup.caller.degraded):  # The headers have long gone out.
            completion["agentmem"] = {"degraded": degraded}
        for chunk in closing_chunks(completion, with_usage=bool(options.get("include_usage"))):
            yield chunk

    def _body(self) -> JsonObject:
        body = self._context.body(self._spent_tokens)
        if self._request.stream:
            body["stream_options"] = self._request.stream_options | {"include_usage": True}
        if self._context.hidden:  # The last message is now a recall result, which is not to be continued.
            body.pop("continue_final_message", None)
            body.pop("add_generation_prompt", None)
        # The model was told of the limit and called again. `tool_choice` stays as it is: under
        # "none", vLLM would let the call through as text.
        if self._usage.rounds > self._settings.max_recall_rounds + 1 and self._setup.head.recall_name:
            body["tools"] = [tool for tool in body["tools"] if not self._is_recall(tool)]
        return body

    async def _end_round(self, completion: JsonObject) -> list[JsonObject] | None:
        """Returns the client's choices, or None if the round stays hidden and another follows."""
        choices = completion.get("choices")
        if not choices or not all(isinstance(choice.get("message"), dict) for choice in choices):
            raise EngineUnreachable("The engine's reply holds no message")
        self._usage.add(completion.get("usage"))
        spent = (completion.get("usage") or {}).get("completion_tokens")
        if spent is None:
            (spent,) = await self._setup.count_each([[choices[0]["message"]]])
        self._spent_tokens, self._recalls = self._spent_tokens + spent, 0
        for choice in () if self._request.stream else choices:
            choice["message"] = recall_tool.with_salvaged_call(choice["message"], self._recall_name)
        sorted_calls = [await self._sort(choice["message"]) for choice in choices]
        choice, calls = choices[0], sorted_calls[0]
        if self._request.single and (calls.bad or (calls.recalls and not calls.for_client)):
            out_of_tokens = self._spent_tokens >= (self._request.max_tokens or float("inf"))
            if out_of_tokens or choice.get("finish_reason") == "length":
                choice["finish_reason"] = "length"
            elif self._usage.rounds <= self._settings.max_recall_rounds + 2:
                await self._hide(choice["message"], calls)
                return None
        return [await self._deliver(*pair) for pair in zip(choices, sorted_calls, strict=True)]

    def _is_recall(self, call_or_tool: JsonObject) -> bool:
        return (call_or_tool.get("function") or {}).get("name") == self._recall_name

    async def _sort(self, message: JsonObject) -> _Sorted:
        calls, expander = _Sorted(), Expander(self._context, self._store, self._retriever)
        for position, call in enumerate(message.get("tool_calls") or ()):
            if self._is_recall(call):
                calls.recalls.append(call)
                continue
            try:
                calls.for_client.append((call, await expander.expand(Call.of(call))))
            except BadCall as complaint:
                calls.bad[position] = f"Error: the call was not run. {complaint}"
        return calls

    async def _hide(self, message: JsonObject, sorted_calls: _Sorted) -> None:
        calls = self._with_ids(message["tool_calls"])
        added = [_for_engine(message, calls)]
        for position, call in enumerate(calls):
            text = (
                await self._recall(call)
                if self._is_recall(call)
                else sorted_calls.bad.get(position, _NOT_RUN)
            )
            added.append(tool_result(call["id"], text))
        self._context.hidden += added
        self._context.hidden_tokens += sum(await self._setup.count_each([added[:1]]))
        await self._context.make_room()
        if self._usage.rounds > self._settings.max_recall_rounds:
            self._setup.caller.degraded.add(ROUND_LIMIT)

    def _with_ids(self, calls: list[JsonObject]) -> list[JsonObject]:
        seed = chain.derive(self._context.prompt.tip_id, self._usage.rounds)
        return [
            call | {"id": call.get("id") or made_call_id(chain.derive(seed, at))}
            for at, call in enumerate(calls)
        ]

    async def _recall(self, call: JsonObject) -> str:
        self._recalls += 1
        if self._usage.rounds > self._settings.max_recall_rounds:
            answer = Answer(_LIMIT_REACHED)
        elif self._recalls > MAX_RECALLS_PER_ROUND:
            answer = Answer(f"Error: one step can have at most {MAX_RECALLS_PER_ROUND} recall calls.")
        else:
            await self._context.make_room(self._settings.recall_budget + _ROUND_TOKENS)
            with telemetry.recalling(self._recall_name):
                answer = await self._answer(Call.of(call))
        if answer.shown:
            self._context.note_shown(answer.shown)
        self._context.hidden_tokens += sum(await self._setup.count_each([[tool_result("", answer.text)]]))
        return answer.text

    async def _answer(self, call: Call) -> Answer:
        context = self._context
        if (question := question_to_memory(context.prompt, call)) is not None:
            return Answer(await self._memory.recall(context, question))
        return await answer_recall(self._retriever, context, call, self._settings.recall_budget)

    async def _deliver(self, choice: JsonObject, calls: _Sorted) -> JsonObject:
        """Makes the client's choice, and records it before the client can answer it."""
        message = choice["message"]
        for_client = [] if calls.bad else calls.for_client
        if calls.bad and not self._request.single:
            self._setup.caller.degraded.add("invalid_call")
        # In a mixed round the recall calls go first. Their results can then follow at once, and
        # those of the client after them, in the order of the calls.
        recalls = self._with_ids(calls.recalls) if for_client else []
        results = [tool_result(call["id"], await self._recall(call)) for call in recalls]
        own = _for_engine(message, recalls + [call for call, _ in for_client])
        visible = self._visible(message, for_client)
        before, own_tokens = await self._setup.count_each([[visible], [own]])
        rendering = Rendering(
            [*self._context.hidden, own, *results],
            before,
            self._context.hidden_tokens + own_tokens,
            (*self._context.shown, *(used for _, each in for_client for used in each.used)),
            own_index=len(self._context.hidden),
            memories=tuple(self._context.memories),
        )
        tip_id = self._context.prompt.tip_id
        drafts = [
            Draft(
                chain.node_id(tip_id, visible),
                rendering,
                tip_id,
                self._context.prompt.conversation_id,
                replace=True,
            )
        ]
        record = self._setup.caller.record
        record.reply, record.reply_id = record.reply or own, record.reply_id or drafts[0].id
        for each in (each for _, each in for_client if each.used):
            drafts += await asyncio.to_thread(expansion.records, self._context.prompt, each)
        with suppress(NotFound):  # It quotes what was deleted meanwhile, so it must not be kept.
            await self._store.freeze(self._setup.caller, drafts)
            self._memory.note_reply(self._context, visible, drafts[0].id)
        if len(for_client) < len(calls_of(message)):
            # These would spell out the calls that stay hidden.
            choice = choice | {name: None for name in ("logprobs", "token_ids") if name in choice}
        reason = choice.get("finish_reason") or ("tool_calls" if for_client else "stop")
        return choice | {
            "message": visible,
            "finish_reason": "stop" if reason == "tool_calls" and not for_client else reason,
        }

    def _visible(self, message: JsonObject, calls: list[tuple[JsonObject, Expansion]]) -> JsonObject:
        """The reply's text is that of all rounds."""
        visible = {"role": "assistant"} | message
        rounds = [each for each in self._context.hidden if each["role"] == "assistant"] + [message]
        for name in _TEXT_FIELDS:
            if text := "".join(each[name] for each in rounds if isinstance(each.get(name), str)):
                visible[name] = text
        if calls:
            visible["tool_calls"] = [
                with_arguments(call, each.arguments) if each.used else call for call, each in calls
            ]
        elif message.get("tool_calls"):
            del visible["tool_calls"]
            visible["content"] = visible.get("content") or ""
        return visible


def _for_engine(message: JsonObject, calls: list[JsonObject]) -> JsonObject:
    """A reply as it goes back into a prompt. Templates want it to have content or calls."""
    content = message.get("content")
    reasoning = {name: message[name] for name in REASONING_FIELDS if message.get(name)}
    if not calls:
        return {"role": "assistant", "content": content or "", **reasoning}
    return {"role": "assistant", "content": content, **reasoning, "tool_calls": calls}
