"""Which of the engine's routes have a wire, and which only pass through."""

from agentmem_gateway.wire.chat.wire import CHAT
from agentmem_gateway.wire.messages.wire import MESSAGES
from agentmem_gateway.wire.responses.wire import RESPONSES

WIRES = (CHAT, MESSAGES, RESPONSES)
PASS_THROUGH_PATHS = ("/v1/completions", "/v1/embeddings")
# Over gRPC, only chat has a wire.
FORWARDED_PATHS = (*PASS_THROUGH_PATHS, RESPONSES.path, MESSAGES.path, MESSAGES.count_path)
