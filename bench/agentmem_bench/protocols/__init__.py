"""Chat requests and replies in the other two protocols, so that one script serves all three.

Each module has `request` and `as_chat`, which undo each other, and the engine's `reply` and `events`.
"""

from agentmem_bench.protocols import messages, responses

BY_PATH = {messages.PATH: messages, responses.PATH: responses}
PATHS = {"chat": "/v1/chat/completions", "messages": messages.PATH, "responses": responses.PATH}
