"""Answering the model's calls to the recall tool."""

import re
from dataclasses import dataclass

from agentmem_gateway import retriever as retriever_client
from agentmem_gateway.context import Context
from agentmem_gateway.expansion import unknown_reference
from agentmem_gateway.history import latest_question, make_query
from agentmem_gateway.messages import Call, calls_of, text_of
from agentmem_gateway.prompt import Prompt
from agentmem_gateway.recall_tool import MEMORY_REF, read_arguments
from agentmem_gateway.retriever import Retriever
from agentmem_gateway.shown import Shown
from agentmem_kv.errors import Corrupt, NotFound, Unavailable
from agentmem_kv.internal.v1.retriever_pb2 import RecallRequest
from agentmem_kv.references import ANY_REFERENCE
from agentmem_kv.text import encode

_SHORTEST_PREFIX = re.compile(r"[0-9a-f]{4,64}")
_REPLY_TOKENS = 1000
_SHORTEST_REPLY_TOKENS = 200
_SHORTEST_ANSWER_TOKENS = 100


@dataclass(frozen=True)
class Answer:
    text: str
    shown: Shown | None = None


async def answer_recall(retriever: Retriever, context: Context, call: Call, budget_tokens: int) -> Answer:
    """The answer leaves room in the context for a reply."""
    prompt, room_tokens = context.prompt, context.room_tokens()
    setup, arguments = prompt.setup, read_arguments(call)
    if room_tokens is not None:
        budget_tokens = min(budget_tokens, room_tokens - _SHORTEST_REPLY_TOKENS)
        if budget_tokens < _SHORTEST_ANSWER_TOKENS:
            return Answer("The context is full. Answer with what you have.")
    original = _meant_original(prompt, arguments.ref)
    if original is None:
        return Answer("Error: " + unknown_reference(prompt, arguments.ref))
    selectors = {name: encode(text) for name, text in arguments.selectors.items()}
    if not selectors and arguments.offset:
        selectors["lines"] = b"1-"
    # With only `ref`, the model wants more on the question at hand.
    question = make_query(latest_question(setup.request.messages)).question
    request = RecallRequest(style=setup.style(budget_tokens), offset=arguments.offset)
    for name, value in (selectors or {"query": question}).items():
        setattr(request, name, value)
    if room_tokens is not None:
        request.room_tokens = room_tokens - min(setup.request.max_tokens or _REPLY_TOKENS, room_tokens // 2)
    try:
        return await context.repairing(lambda: _read(retriever, prompt, original, request))
    except NotFound:
        return Answer(f"Error: {original.reference} has been deleted. Run the tool again if you need it.")
    except (Unavailable, Corrupt):
        setup.caller.degraded.add(retriever_client.PART)
        return Answer("Error: recall is unavailable right now. Go on with what is shown.")


async def _read(retriever: Retriever, prompt: Prompt, original: Shown, request: RecallRequest) -> Answer:
    caller, others = prompt.setup.caller, list[Shown]()
    if original.digest in prompt.folded and not (request.sql or request.path or request.lines):
        # A search of one folded segment covers them all. Of equals, the one that was named wins.
        folded = sorted(prompt.folded_originals(), key=lambda each: each == original)
        found = await retriever.locate(caller, folded, grep=request.grep, question=request.query)
        original, *others = found or [original]
    excerpt = await retriever.recall(caller, original, request)
    elsewhere = (
        f"\n[It also matches in {', '.join(each.reference for each in others[:5])}.]"
        if others and request.grep
        else ""
    )
    return Answer(excerpt.text + elsewhere, excerpt.shown)


def question_to_memory(prompt: Prompt, call: Call) -> str | None:
    """None unless the call is meant for the scope's memories, as it is if there is no result to mean."""
    arguments = read_arguments(call)
    is_meant = arguments.ref.removeprefix("mem://") in (MEMORY_REF, "memories") or not (
        prompt.shown or _SHORTEST_PREFIX.fullmatch(arguments.ref)
    )
    if not (prompt.setup.caller.scope.name and is_meant):
        return None
    return " ".join(arguments.selectors.values()) or latest_question(prompt.setup.request.messages)


def _meant_original(prompt: Prompt, ref: str) -> Shown | None:
    if _SHORTEST_PREFIX.fullmatch(ref):
        return prompt.find(ref)
    # A call's id or a tool's name means that result. Anything else means the latest.
    views = [
        (each, found)
        for each in prompt.messages
        if each["role"] == "tool" and (found := ANY_REFERENCE.search(text_of(each), 0, 100))
    ]
    ids = {
        call.id
        for each in prompt.messages
        for call in calls_of(each)
        if ref in (call.id.lower(), call.name.lower())
    }
    named = [prompt.find(found[1]) for each, found in views if each.get("tool_call_id") in ids]
    return next(filter(None, reversed(named)), None) or next(reversed(prompt.shown.values()), None)
