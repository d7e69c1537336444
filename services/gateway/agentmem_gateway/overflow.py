"""An engine's refusal of a prompt as too long."""

import json
import re
from dataclasses import dataclass

from agentmem_gateway.conversation import Conversation
from agentmem_gateway.engine import EngineRefusal
from agentmem_kv.text import dump_json

# As vLLM, SGLang, llama.cpp and OpenAI put it.
_TOO_LONG = re.compile(
    r"maximum (?:context|model) length|max_model_len|context[_ ]length[_ ]exceeded|model's context length"
    r"|exceeds the available context size",
    re.IGNORECASE,
)
_WINDOW = re.compile(r"(?:context length|model length|max_model_len|context size)\D{1,8}(\d{3,9})")
_PROMPT_ONLY = re.compile(r"without any output tokens|prompt \(length \d+\) is longer than")
_REPLY_ONLY = re.compile(r"max_(?:completion_)?tokens=\d+ cannot be greater")


@dataclass(frozen=True)
class Overflow:
    window_tokens: int | None
    # Whether the room asked for the reply may be all that is wrong.
    may_be_the_reply: bool
    is_the_reply: bool


def read_overflow(refusal: EngineRefusal) -> Overflow | None:
    if refusal.status not in (400, 413, 422) or not _TOO_LONG.search(
        refusal.content.decode(errors="replace")
    ):
        return None
    window = _WINDOW.search(refusal.message)
    return Overflow(
        int(window[1]) if window else None,
        not _PROMPT_ONLY.search(refusal.message),
        bool(_REPLY_ONLY.search(refusal.message)),
    )


def explained(refusal: EngineRefusal, conversation: Conversation) -> EngineRefusal:
    """The engine's own words stay, since agents look for them."""
    setup, sizes = conversation.setup, conversation.sizes()
    parts = {"the tools and the system prompt": setup.head_tokens}
    for at in range(conversation.fold.cut, len(sizes)):
        parts[f"messages[{setup.head.length + at}], from the {conversation.sent[at]['role']}"] = sizes[at]
    if conversation.fold.cut:
        parts["the user's earlier instructions"] = sizes[0]
    largest = max(parts, key=lambda each: parts[each])
    body = json.loads(dump_json(refusal.body()))
    body["error"]["message"] = (
        f"{refusal.message} The gateway cannot fold it further. Of about {conversation.used_tokens():,}"
        f" tokens, the largest part is {largest}, with {parts[largest]:,}."
    )
    return EngineRefusal(refusal.status, dump_json(body).encode(), {"content-type": "application/json"})
