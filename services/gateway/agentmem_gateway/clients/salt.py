"""The cache salt, which keeps one tenant out of another tenant's prefix cache."""

import hmac
import logging

from agentmem_gateway.clients.engine_quirks import SALT_KEY, refuses_salt
from agentmem_gateway.wire.errors import EngineRefusal
from agentmem_gateway.wire.json_body import check_engine_body, parse_json
from agentmem_kv import exact_json
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject, dump_json

log = logging.getLogger(__name__)


class Salter:
    def __init__(self, settings: Settings) -> None:
        self._key = hmac.digest(settings.internal_token.encode(), b"cache salt", "sha256")
        self._on = settings.send_cache_salt
        self._one_tenant = len({key.tenant for key in settings.api_keys}) <= 1

    def salted(self, tenant: str, body: JsonObject) -> JsonObject:
        """Returns the same object if no salt is sent."""
        if not self._on:
            return body
        who = dump_json([tenant, body.get(SALT_KEY) or ""])
        return body | {SALT_KEY: hmac.digest(self._key, who.encode(), "sha256").hex()}

    def salted_bytes(self, tenant: str, content: bytes) -> bytes:
        """For a body that only passes through. Its numbers keep their spelling."""
        check_engine_body(body := parse_json(content, exact=True))
        return exact_json.dumps(self.salted(tenant, body)).encode() if self._on else content

    def may_retry_without(self, refusal: EngineRefusal) -> bool:
        """An engine that does not know salts is served without them, if there is only one tenant."""
        return self._one_tenant and refuses_salt(refusal)

    def turn_off(self) -> None:
        """Call this only after a retry without the salt has passed. A refusal may just quote the request."""
        if self._on:
            log.warning("The engine does not take cache_salt, so none is added from now on")
            self._on = False
