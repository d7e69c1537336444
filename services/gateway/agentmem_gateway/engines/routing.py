"""Helping a router to keep a conversation on the engine that has its prefix cached."""

import hmac
from collections.abc import Mapping
from itertools import takewhile

from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.wire.protocol import Request
from agentmem_kv.lru import Lru
from agentmem_kv.text import dump_json

_SESSION_ID = "x-session-id"
# llm-d names the engine in this response header, and wants it back with the session's next request.
_SESSION_TOKEN = "x-session-token"
_KNOWN_SESSIONS = 20_000


class Routing:
    def __init__(self, internal_token: str) -> None:
        self._key = hmac.digest(internal_token.encode(), b"session id", "sha256")
        self._tokens: Lru[tuple[str, str], str] = Lru(_KNOWN_SESSIONS)

    def session_headers(self, caller: Caller, request: Request | None = None) -> dict[str, str]:
        """The same on every replica, and for every request of a conversation. It reveals nothing of either.

        A conversation goes by its client's session or, if there is none, by the user's opening messages.
        System messages are left out, because a clock in one would change the id.
        """
        if own := caller.engine_headers.get(_SESSION_ID):
            return {_SESSION_ID: own}
        name: object = caller.scope.session
        if not name and request:
            opening = takewhile(lambda message: message.role != "assistant", request.messages)
            name = [request.user, [message.text for message in opening if message.role == "user"]]
        who = dump_json([caller.tenant, caller.owner, name]).encode()
        return {_SESSION_ID: hmac.digest(self._key, who, "sha256")[:16].hex()} if name else {}

    def token_headers(self, tenant: str, session: Mapping[str, str]) -> dict[str, str]:
        """Few agents send the router's token back, so the gateway does it for them."""
        token = self._tokens.get((tenant, session[_SESSION_ID]))
        return {_SESSION_TOKEN: token} if token else {}

    def note_response(
        self, tenant: str, session: Mapping[str, str], headers: Mapping[str, str]
    ) -> dict[str, str]:
        """Returns the router's headers for the client."""
        token = headers.get(_SESSION_TOKEN, "")
        if not (token and token.isascii() and token.isprintable()):
            return {}
        self._tokens.put((tenant, session[_SESSION_ID]), token)
        return {_SESSION_TOKEN: token}
