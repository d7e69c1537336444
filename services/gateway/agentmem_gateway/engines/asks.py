"""Describing a request to the scheduler. It gets hashes and sizes, and no text."""

import hashlib
from collections.abc import Sequence

from agentmem_gateway.conversation import known_clients
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.tokens import TEMPLATE_TOKENS
from agentmem_gateway.wire.message import Message
from agentmem_gateway.wire.protocol import Request
from agentmem_kv.internal.v1.kv_monitor_pb2 import Ask
from agentmem_kv.text import encode

# A client may have taken so many steps without the scheduler, or have dropped the latest of them.
_LOOK_BACK = 8
BYTES_PER_TOKEN = 4
# These routes keep nothing in the cache.
_WITHOUT_CACHE = ("/v1/embeddings", "/count_tokens")


def of_conversation(caller: Caller, conversation: Conversation, tokens: int, *, may_fold: bool) -> Ask:
    ask = _of_caller(caller, tokens)
    ask.keys[:] = _keys(conversation.sent, [node.id for node in conversation.nodes], caller.scope.session)
    ask.head = _digest(caller.tenant, conversation.request.model, conversation.head.digest)
    ask.head_tokens, ask.prefix, ask.may_fold = (
        conversation.head.used_tokens,
        prefix_of(conversation),
        may_fold,
    )
    return ask


def of_unstored(caller: Caller, request: Request, tokens: int) -> Ask:
    """The modes `off` and `canonical` make no nodes, so the messages are hashed here."""
    ask = _of_caller(caller, tokens + TEMPLATE_TOKENS * len(request.messages))
    chain, ids = hashlib.sha256(_digest(caller.tenant, caller.owner, request.model)), list[bytes]()
    for message in request.messages:
        chain.update(encode(message.text + "".join(call.id for call in message.calls)) + b"\0")
        ids.append(chain.digest())
    ask.keys[:] = _keys(request.messages, ids, caller.scope.session)
    ask.prefix = _digest(_thinking_turns(request.messages), *(tool.name for tool in request.tools))
    return ask


def of_bytes(caller: Caller, path: str, content: bytes) -> Ask:
    """A request that only passes through. Nothing is known of what follows it."""
    is_free = path.partition("?")[0].endswith(_WITHOUT_CACHE)
    return _of_caller(caller, 0 if is_free else len(content) // BYTES_PER_TOKEN)


def prefix_of(conversation: Conversation) -> bytes:
    folds = sum(node.rendering.fold is not None for node in conversation.nodes)
    return _digest(folds, _thinking_turns(conversation.sent))


def _of_caller(caller: Caller, tokens: int) -> Ask:
    family = known_clients.parent_session(caller.engine_headers) or caller.scope.session
    return Ask(
        tenant=caller.tenant,
        owner=caller.owner,
        family=_digest(caller.tenant, caller.owner, family) if family else b"",
        is_subagent=known_clients.is_subagent(caller.engine_headers),
        tokens=tokens,
        open_limit=caller.open_requests,
    )


def _keys(messages: Sequence[Message], ids: Sequence[bytes], session: str) -> list[bytes]:
    """A key stands for all up to a reply or, without one, up to the last message. The latest is first.

    What follows the latest reply is left out, because some clients do not send it again.
    """
    replies = [at for at, message in enumerate(messages) if message.role == "assistant"][-_LOOK_BACK:]
    places = [*reversed(replies), min(replies, default=len(messages)) - 1]
    return [_digest(session, ids[at]) for at in places if at >= 0]


def _thinking_turns(messages: Sequence[Message]) -> int:
    """A template may drop earlier reasoning when the user speaks, and so change the prefix."""
    return sum(each.role == "user" for each in messages) if any(each.reasoning for each in messages) else 0


def _digest(*values: object) -> bytes:
    return hashlib.sha256(ascii(values).encode()).digest()[:16]
