"""Answering the model's calls to the recall tool."""

import re
from dataclasses import dataclass

from agentmem_gateway import retriever as retriever_client
from agentmem_gateway.expansion import unknown_reference
from agentmem_gateway.history import latest_question, make_query
from agentmem_gateway.messages import Call
from agentmem_gateway.prompt import Prompt
from agentmem_gateway.recall_tool import read_arguments
from agentmem_gateway.rendering import Shown
from agentmem_gateway.retriever import Retriever
from agentmem_kv.errors import Corrupt, NotFound, Unavailable
from agentmem_kv.internal.v1.retriever_pb2 import RecallRequest
from agentmem_kv.text import encode

_SHORTEST_PREFIX = re.compile(r"[0-9a-f]{4,64}")
_REPLY_TOKENS = 1000


@dataclass(frozen=True)
class Answer:
    text: str
    shown: Shown | None = None


async def answer_recall(
    retriever: Retriever, prompt: Prompt, call: Call, budget_tokens: int, used_tokens: int
) -> Answer:
    setup, arguments = prompt.setup, read_arguments(call)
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
    if setup.model.context_tokens:
        request.room_tokens = (
            setup.model.context_tokens - used_tokens - (setup.request.max_tokens or _REPLY_TOKENS)
        )
    try:
        excerpt = await retriever.recall(setup.caller, original, request)
    except NotFound:
        return Answer(f"Error: {original.reference} has been deleted. Run the tool again if you need it.")
    except (Unavailable, Corrupt):
        setup.caller.degraded.add(retriever_client.PART)
        return Answer("Error: recall is unavailable right now. Go on with what is shown.")
    return Answer(excerpt.text, excerpt.shown)


def _meant_original(prompt: Prompt, ref: str) -> Shown | None:
    if _SHORTEST_PREFIX.fullmatch(ref):
        return prompt.find(ref)
    # No reference, or something like the tool's name: the latest result is meant.
    return next(reversed(prompt.shown.values()), None)
