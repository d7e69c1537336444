"""Which of the engine's routes have a wire, and which only pass through."""

from agentmem_gateway.wire.chat.wire import CHAT

WIRES = (CHAT,)
PASS_THROUGH_PATHS = (
    "/v1/completions",
    "/v1/embeddings",
    "/v1/responses",
    "/v1/messages",
    "/v1/messages/count_tokens",
)
