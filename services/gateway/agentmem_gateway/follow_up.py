"""Evidence for a new question about an earlier result, appended after the question."""

import json
from dataclasses import replace

from agentmem_gateway import recall_tool
from agentmem_gateway import retriever as retriever_client
from agentmem_gateway.conversation import Conversation
from agentmem_gateway.history import make_query
from agentmem_gateway.messages import Call, made_call_id, tool_result
from agentmem_gateway.repair import repairing
from agentmem_gateway.retriever import Excerpt, Retriever
from agentmem_gateway.store import Store
from agentmem_kv.errors import Corrupt, Unavailable
from agentmem_kv.text import shorten

_MAX_RESULTS = 8
_MIN_BUDGET_TOKENS = 100
_LABEL_TOKENS = 30
_FOLDED = "[From the folded steps.]"


def _current_results(conversation: Conversation) -> dict[str, str]:
    """The latest results that are not shown whole, less those that the same call has superseded.

    By digest, oldest first, each with the label for its evidence.
    """
    fold, labels, calls = conversation.fold, dict[str, str](), set()
    for index in reversed(conversation.results):
        if index < fold.cut or len(labels) == _MAX_RESULTS:
            break
        result, shown = (
            conversation.results[index],
            (fold.stand_ins.get(index) or conversation.renderings[index]).shown,
        )
        if shown and result.call.signature not in calls:
            name = shorten(result.call.name, 64) or "the call"
            labels.setdefault(shown[0].digest, f"[From the result of {name} at step {result.step}.]")
        calls.add(result.call.signature)
    return dict(reversed(labels.items()))


async def add_evidence(
    retriever: Retriever,
    store: Store,
    conversation: Conversation,
    position: int,
    text: str,
    budget_tokens: int,
) -> None:
    """If there is evidence, the question at this position is followed by a recall call and its result."""
    labels, segments = _current_results(conversation), conversation.fold.segments
    if not (labels or segments) or not text.strip() or budget_tokens < _MIN_BUDGET_TOKENS:
        return
    setup, prompt, query = conversation.setup, conversation.prompt(), make_query(text)

    async def seek() -> Excerpt | None:
        folded = await retriever.locate(setup.caller, prompt.folded_originals(), question=query.question)
        digests = dict.fromkeys([*(each.digest for each in folded[:1]), *labels])
        originals = [prompt.shown[each] for each in digests]
        style = setup.style(budget_tokens - _LABEL_TOKENS)
        return await retriever.follow_up(setup.caller, originals, query, style) if originals else None

    try:
        excerpt = await repairing(conversation, store, seek)
    except (Unavailable, Corrupt):
        setup.caller.degraded.add(retriever_client.PART)
        return
    if excerpt is None:
        return
    arguments = json.dumps({"ref": excerpt.shown.reference, "query": shorten(text, 120)}, ensure_ascii=False)
    call = Call(made_call_id(prompt.tip_id), recall_tool.free_name(setup.request.tools), arguments)
    added = [
        {"role": "assistant", "content": None, "tool_calls": [call.as_json()]},
        tool_result(call.id, f"{labels.get(excerpt.shown.digest, _FOLDED)}\n{excerpt.text}"),
    ]
    (added_tokens,), question = await setup.count_each([added]), conversation.renderings[position]
    conversation.renderings[position] = replace(
        question,
        messages=[*question.messages, *added],
        tokens_after=question.tokens_after + added_tokens,
        shown=(excerpt.shown,),
    )
