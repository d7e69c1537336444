"""Evidence for a new question about an earlier result. It goes after the question, as a recall round."""

from dataclasses import replace

from agentmem_gateway.assemble.repair import repairing
from agentmem_gateway.assemble.request_store import RequestStore
from agentmem_gateway.clients import retriever as retriever_client
from agentmem_gateway.clients.retriever import Excerpt, Retriever
from agentmem_gateway.conversation import recall_tool
from agentmem_gateway.conversation.caller import Degraded
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.history import make_query, users_part
from agentmem_gateway.conversation.known_originals import KnownOriginals
from agentmem_gateway.conversation.stored import Rendering
from agentmem_gateway.conversation.tokens import count_tokens
from agentmem_kv.errors import Corrupt, Unavailable
from agentmem_kv.text import shorten

_MAX_RESULTS = 8
_MIN_BUDGET_TOKENS = 100
_LABEL_TOKENS = 30
_FOLDED = "[From the folded steps.]"


async def find_evidence(
    conversation: Conversation,
    budget_tokens: int,
    store: RequestStore,
    retriever: Retriever,
    degraded: Degraded,
) -> dict[int, Rendering]:
    """If there is evidence: the last open question's rendering with the evidence, by its position."""
    asked = _open_questions(conversation)
    question = "\n".join(users_part(conversation.nodes[position].sent) for position in asked).strip()
    if not question or budget_tokens < _MIN_BUDGET_TOKENS:
        return {}
    labels = _current_results(conversation)
    if not (labels or conversation.fold.segments):
        return {}
    tenant, known, query = conversation.tenant, KnownOriginals(conversation), make_query(question)

    async def seek() -> Excerpt | None:
        folded = await retriever.locate(tenant, known.folded(), question=query.question)
        digests = dict.fromkeys([*(best.digest for best in folded[:1]), *labels])
        originals = [known.by_digest[digest] for digest in digests]
        style = conversation.style(budget_tokens - _LABEL_TOKENS)
        return await retriever.follow_up(tenant, originals, query, style) if originals else None

    try:
        excerpt = await repairing(conversation, store, seek)
    except (Unavailable, Corrupt):
        degraded.add(retriever_client.PART)
        return {}
    if excerpt is None:
        return {}
    degraded.update(excerpt.degraded)
    label = f"{labels.get(excerpt.shown.digest, _FOLDED)}\n"
    arguments = {"ref": excerpt.shown.reference, "query": shorten(question, 120)}
    added = recall_tool.made_round(conversation.request, conversation.tip_id, arguments, label + excerpt.text)
    rendering, counter = conversation.nodes[asked[-1]].rendering, conversation.counter
    excerpt_tokens = excerpt.tokens or counter.count(excerpt.text)
    tokens_after = (
        rendering.tokens_after + count_tokens(counter, added[:-1]) + counter.count(label) + excerpt_tokens
    )
    messages = [*rendering.messages, *added]
    return {
        asked[-1]: replace(rendering, messages=messages, tokens_after=tokens_after, shown=(excerpt.shown,))
    }


def _open_questions(conversation: Conversation) -> list[int]:
    """The positions of the new user messages that the model has not answered yet.

    A system reminder may follow them, or the start of a reply that the model is to continue.
    """
    asked = []
    for position in reversed(range(len(conversation.nodes))):
        node = conversation.nodes[position]
        is_continued = node is conversation.nodes[-1] and not node.sent.calls
        if (
            not node.is_new
            or node.sent.role == "tool"
            or (node.sent.role == "assistant" and not is_continued)
        ):
            break
        if node.sent.role == "user":
            asked.append(position)
    return asked[::-1]


def _current_results(conversation: Conversation) -> dict[str, str]:
    """The latest results that are not shown whole: each digest with a label for its evidence, oldest first.

    A result is left out if the same call has been made again since.
    """
    labels, later_calls = dict[str, str](), set()
    for position in reversed(list(conversation.origins)):
        if position < conversation.fold.cut or len(labels) == _MAX_RESULTS:
            break
        origin, shown = conversation.origins[position], conversation.shown_at(position)
        decision = conversation.nodes[position].rendering.decision
        is_complete = decision and decision.shown == "compact" and position not in conversation.fold.stand_ins
        if shown and not is_complete and origin.call.signature not in later_calls:
            name = shorten(origin.call.name, 64) or "the call"
            labels.setdefault(shown[0].digest, f"[From the result of {name} at step {origin.step}.]")
        later_calls.add(origin.call.signature)
    return dict(reversed(labels.items()))
