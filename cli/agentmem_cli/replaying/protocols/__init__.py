"""Chat requests and replies in the other two protocols, so that one script serves all three.

Each module has `request` and `as_chat`, which undo each other, and the engine's `reply` and `events`.
"""

from agentmem_cli.replaying.protocols import chat, messages, responses
from agentmem_kv.errors import AgentMemError
from agentmem_kv.text import JsonObject

__all__ = ["BY_PATH", "PATHS", "chat", "messages", "request", "responses"]

BY_PATH = {messages.PATH: messages, responses.PATH: responses}
PATHS = {"chat": "/v1/chat/completions", "messages": messages.PATH, "responses": responses.PATH}


def request(name: str, body: JsonObject) -> JsonObject:
    """A chat request in the protocol of this name."""
    if name not in PATHS:
        raise AgentMemError(f"There is no protocol {name}. Choose from: {', '.join(PATHS)}")
    return body if name == "chat" else dict(BY_PATH[PATHS[name]].request(body))
