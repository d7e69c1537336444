"""Evidence for a new question about an earlier result, appended after the question."""

import json
from collections.abc import Mapping
from dataclasses import replace

from agentmem_gateway import recall_tool
from agentmem_gateway import retriever as retriever_client
from agentmem_gateway.history import Result, make_query
from agentmem_gateway.messages import Call, made_call_id, tool_result
from agentmem_gateway.prompt import Prompt
from agentmem_gateway.rendering import Rendering
from agentmem_gateway.retriever import Retriever
from agentmem_kv.errors import Corrupt, Unavailable
from agentmem_kv.text import shorten

_MAX_RESULTS = 8
_MIN_BUDGET_TOKENS = 100
_LABEL_TOKENS = 30


def current_results(results: Mapping[int, Result], renderings: list[Rendering]) -> dict[str, Result]:
    """The offloaded results by digest, oldest first, less those that the same call has superseded."""
    latest = {result.call.signature: index for index, result in results.items()}
    return {
        renderings[index].shown[0].digest: results[index]
        for index in sorted(latest.values())
        if renderings[index].shown
    }


async def add_evidence(
    retriever: Retriever,
    prompt: Prompt,
    question: Rendering,
    text: str,
    results: dict[str, Result],
    budget_tokens: int,
) -> Rendering:
    """Returns the question's rendering, followed by a recall call and its result if there is evidence."""
    setup = prompt.setup
    if not results or not text.strip() or budget_tokens < _MIN_BUDGET_TOKENS:
        return question
    originals = [prompt.shown[digest] for digest in results][-_MAX_RESULTS:]
    try:
        excerpt = await retriever.follow_up(
            setup.caller, originals, make_query(text), setup.style(budget_tokens - _LABEL_TOKENS)
        )
    except (Unavailable, Corrupt):
        setup.caller.degraded.add(retriever_client.PART)
        return question
    if excerpt is None:
        return question
    result = results[excerpt.shown.digest]
    arguments = json.dumps({"ref": excerpt.shown.reference, "query": shorten(text, 120)}, ensure_ascii=False)
    call = Call(made_call_id(prompt.tip_id), recall_tool.free_name(setup.request.tools), arguments)
    label = f"[From the result of {shorten(result.call.name, 64) or 'the call'} at step {result.step}.]"
    added = [
        {"role": "assistant", "content": None, "tool_calls": [call.as_json()]},
        tool_result(call.id, f"{label}\n{excerpt.text}"),
    ]
    (added_tokens,) = await setup.count_each([added])
    return replace(
        question,
        messages=[*question.messages, *added],
        tokens_after=question.tokens_after + added_tokens,
        shown=(excerpt.shown,),
    )
