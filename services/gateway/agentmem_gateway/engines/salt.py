"""The cache salt, which keeps one tenant out of another tenant's prefix cache."""

import hmac
import logging
from collections.abc import Callable

from agentmem_gateway.clients.engine_quirks import SALT_KEY, refuses_salt
from agentmem_gateway.wire.errors import EngineRefusal
from agentmem_gateway.wire.json_body import check_engine_body, parse_json
from agentmem_kv import exact_json
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject, dump_json

log = logging.getLogger(__name__)

_PRIORITY = "priority"


class Salter:
    def __init__(self, settings: Settings, has_several_tenants: Callable[[], bool]) -> None:
        self._key = hmac.digest(settings.internal_token.encode(), b"cache salt", "sha256")
        self._on, self._has_several_tenants = settings.send_cache_salt, has_several_tenants
        # The one tenant that goes without, because the engine takes no salt. Any later tenant gets its own.
        self._unsalted: str | None = None

    def salted(self, tenant: str, body: JsonObject) -> JsonObject:
        """Returns the same object if no salt is sent."""
        if not self._on or tenant == self._unsalted:
            return body
        who = dump_json([tenant, body.get(SALT_KEY) or ""])
        return body | {SALT_KEY: hmac.digest(self._key, who.encode(), "sha256").hex()}

    def salted_bytes(self, tenant: str, content: bytes) -> tuple[str, list[bytes]]:
        """For a body that only passes through: its model, and the body with the salt and without.

        Its numbers keep their spelling.
        """
        check_engine_body(given := parse_json(content, exact=True))
        plain = content if (body := without_priority(given)) is given else exact_json.dumps(body).encode()
        salted = plain if (more := self.salted(tenant, body)) is body else exact_json.dumps(more).encode()
        return str(body.get("model") or ""), [salted, plain]

    def may_retry_without(self, error: Exception) -> bool:
        """An engine that does not know salts is served without them, if there is only one tenant."""
        return isinstance(error, EngineRefusal) and refuses_salt(error) and not self._has_several_tenants()

    def turn_off(self, tenant: str) -> None:
        """Call this only after a retry without the salt has passed. A refusal may just quote the request."""
        if self._unsalted is None:
            log.warning("The engine does not take cache_salt, so none is added from now on")
            self._unsalted = tenant


def without_priority(body: JsonObject) -> JsonObject:
    """With this member, a client would jump vLLM's queue."""
    return {key: body[key] for key in body if key != _PRIORITY} if _PRIORITY in body else body
