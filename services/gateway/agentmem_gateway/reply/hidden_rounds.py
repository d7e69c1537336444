"""Judging each round of the model's: it stays hidden and another round follows, or it goes to the client."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from agentmem_gateway.conversation import recall_tool
from agentmem_gateway.conversation.caller import Degraded
from agentmem_gateway.conversation.stored import derive
from agentmem_gateway.conversation.tokens import count_all
from agentmem_gateway.reply.delivery import Delivery, prepare_delivery
from agentmem_gateway.reply.recall import Recall
from agentmem_gateway.reply.references import BadCall, Expander, Expansion
from agentmem_gateway.reply.window import Answer, Window
from agentmem_gateway.wire.message import Call, Message
from agentmem_gateway.wire.protocol import Request
from agentmem_gateway.wire.reply import Choice, Reply, Usage
from agentmem_gateway.wire.unparsed import split_unparsed_call
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject

MAX_RECALLS_PER_ROUND = 16
# Room for a recall call, and for a reply to its answer.
_ROUND_TOKENS = 300
# If the engine counts this much more than the gateway, later prompts are reckoned with the difference.
_MISCOUNT_TOKENS = 100
_LIMIT_REACHED = "Recall limit reached. Answer with what you have."
_NOT_RUN = "Not run, because another call of this step was not. Make this call again."


@dataclass(frozen=True)
class _SortedCalls:
    """One message's calls, by where they go."""

    recalls: list[Call] = field(default_factory=list)
    for_client: list[Expansion] = field(default_factory=list)
    # What is wrong with each call that must not reach the client, by the call's index in the message.
    complaints: dict[int, str] = field(default_factory=dict)


class HiddenRounds:
    """After `max_recall_rounds`, the model is told of the limit. If it calls again, it loses the tool."""

    def __init__(
        self, settings: Settings, window: Window, recall: Recall, expander: Expander, degraded: Degraded
    ) -> None:
        self._max_rounds, self._recall_budget = settings.max_recall_rounds, settings.recall_budget
        self._lines_tokens = settings.lines_tokens
        self._window, self._recall, self._expander, self._degraded = window, recall, expander, degraded
        self._request, self._wire = window.conversation.request, window.conversation.wire
        # The name counts even if the tool is not offered: follow-up evidence shows it, and models copy that.
        self._recall_name = recall_tool.free_name(self._request.tools)
        # One entry for each round that the engine has answered.
        self.usages: list[Usage | None] = []
        self._spent_tokens = self._recalls_this_round = self._uncounted_tokens = 0

    def next_request(self) -> tuple[Request, JsonObject]:
        """The engine's next request, and its body."""
        request = self._window.request(self._spent_tokens)
        if len(self.usages) > self._max_rounds + 1:
            # The tool is taken away, and the client's tool choice stays. If calls were forbidden instead,
            # vLLM would stop parsing them, and a recall call would reach the client as text.
            request = replace(
                request, tools=[tool for tool in request.tools if tool.name != self._recall_name]
            )
        body = self._wire.write_request(request, self._spent_tokens)
        return request, self._wire.for_round(body, after_hidden_round=bool(self._window.hidden))

    async def end_round(self, reply: Reply) -> tuple[Reply, list[Delivery]] | None:
        """Returns the client's reply and what to save for it, or None if this round stays hidden."""
        self.usages.append(reply.usage)
        self._window.note_answered()
        surplus = ((reply.usage and reply.usage.prompt_tokens) or 0) - self._window.used_tokens
        self._uncounted_tokens = surplus if surplus > _MISCOUNT_TOKENS else 0
        spent = reply.usage.completion_tokens if reply.usage else None
        if spent is None:
            spent = await count_all(self._window.conversation.counter, [reply.choices[0].message])
        self._spent_tokens, self._recalls_this_round = self._spent_tokens + spent, 0
        choices = [self._with_parsed_call(choice) for choice in reply.choices]
        sorted_calls = [await self._sort(choice.message) for choice in choices]
        first, calls = choices[0], sorted_calls[0]
        if self._request.single and (calls.complaints or (calls.recalls and not calls.for_client)):
            if first.cut_short or self._spent_tokens >= (self._request.max_tokens or float("inf")):
                choices[0] = replace(first, cut_short=True)
            elif len(self.usages) <= self._max_rounds + 2:
                await self._hide(
                    first.message, {index: Answer(text) for index, text in calls.complaints.items()}
                )
                return None
        elif calls.for_client and (held := await self._held(first, calls.for_client)):
            await self._hide(first.message, held)
            return None
        deliveries = [await self._deliver(*pair) for pair in zip(choices, sorted_calls, strict=True)]
        return replace(reply, choices=[delivery.choice for delivery in deliveries]), deliveries

    def _with_parsed_call(self, choice: Choice) -> Choice:
        """If the engine left a broken recall call in the text, makes a call of what can be read."""
        message = choice.message
        if not (split := split_unparsed_call(message.text, self._recall_name)):
            return choice
        text, rest = split
        calls = [*self._wire.make_call("", self._recall_name, _salvaged(rest)).calls, *message.calls]
        return replace(choice, message=self._wire.with_calls(self._wire.with_text(message, text), calls))

    def _as_recall(self, call: Call) -> Call | None:
        """None for a call to another tool. A garbled call is mended, because the engine will get it again."""
        if call.name.partition("<|")[0].strip().removeprefix("functions.") != self._recall_name:
            return None
        if call.name == self._recall_name and isinstance(call.values, dict) and call.arguments:
            return call
        arguments = (
            call.arguments if isinstance(call.values, dict) and call.arguments else _salvaged(call.arguments)
        )
        return self._wire.make_call(call.id, self._recall_name, arguments).calls[0]

    async def _sort(self, message: Message) -> _SortedCalls:
        calls = _SortedCalls()
        for index, call in enumerate(message.calls):
            if recall := self._as_recall(call):
                calls.recalls.append(recall)
                continue
            try:
                added_chars = sum(earlier.added_chars for earlier in calls.for_client)
                calls.for_client.append(await self._expander.expand(call, added_chars))
            except BadCall as complaint:
                calls.complaints[index] = f"Error: the call was not run. {complaint}"
        return calls

    async def _held(self, choice: Choice, for_client: Sequence[Expansion]) -> dict[int, Answer]:
        """A call is held only if the model has a round and the tokens left to make it again."""
        has_tokens = 2 * self._spent_tokens <= (self._request.max_tokens or float("inf"))
        if (
            self._request.single
            and has_tokens
            and not choice.cut_short
            and len(self.usages) <= self._max_rounds
        ):
            indexes = (at for at, call in enumerate(choice.message.calls) if not self._as_recall(call))
            for index, expansion in zip(indexes, for_client, strict=False):
                if answer := await self._recall.hold(expansion.expanded, self._recall_budget):
                    return {index: answer}
        return {}

    async def _hide(self, message: Message, answers: dict[int, Answer]) -> None:
        """`answers` are for the client's calls that caused this, by their index."""
        calls, results = self._with_ids([self._as_recall(call) or call for call in message.calls]), []
        for index, call in enumerate(calls):
            if call.name == self._recall_name:
                results.append(await self._answer(call))
            else:
                await self._window.count_answer(answer := answers.get(index, Answer(_NOT_RUN)))
                results.append(self._wire.make_result(call.id, answer.text))
        await self._window.hide_round(self._wire.as_history(message, calls), results)
        if len(self.usages) > self._max_rounds:
            self._degraded.add("round_limit")

    async def _deliver(self, choice: Choice, calls: _SortedCalls) -> Delivery:
        for_client = [] if calls.complaints else calls.for_client
        if calls.complaints and not self._request.single:
            self._degraded.add("invalid_call")
        # A round may mix recall calls with the client's. Their results go into the client's next request.
        recalls = self._with_ids(calls.recalls) if for_client else []
        results = [await self._answer(call) for call in recalls]
        return await prepare_delivery(
            self._window, choice, recalls, results, for_client, self._uncounted_tokens
        )

    def _with_ids(self, calls: Sequence[Call]) -> list[Call]:
        seed = derive(self._window.conversation.tip_id, len(self.usages))
        return [
            call if call.id else self._wire.with_id(call, recall_tool.made_call_id(derive(seed, index)))
            for index, call in enumerate(calls)
        ]

    async def _answer(self, call: Call) -> Message:
        self._recalls_this_round += 1
        if len(self.usages) > self._max_rounds:
            answer = Answer(_LIMIT_REACHED)
        elif self._recalls_this_round > MAX_RECALLS_PER_ROUND:
            answer = Answer(f"Error: one step can have at most {MAX_RECALLS_PER_ROUND} recall calls.")
        else:
            await self._window.make_room(self._recall_budget + _ROUND_TOKENS)
            answer = await self._recall.answer(call, self._recall_budget, self._lines_tokens)
        await self._window.count_answer(answer)
        return self._wire.make_result(call.id, answer.text)


def _salvaged(arguments: str) -> str:
    """Text that holds no argument at all is taken for a query."""
    values = recall_tool.salvage_arguments(arguments)
    if not values and arguments.strip() and "{" not in arguments and '"' not in arguments[:1]:
        values = {"query": arguments}
    return json.dumps(values, ensure_ascii=False)
