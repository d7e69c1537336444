"""The `cache_salt` that keeps one tenant out of another's prefix cache."""

import hmac
import logging

from agentmem_gateway.engine import EngineRefusal
from agentmem_gateway.request import check_object, parse_json
from agentmem_kv import exact_json
from agentmem_kv.errors import InvalidRequest
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject, dump_json

log = logging.getLogger(__name__)

FIELD = "cache_salt"


class Salter:
    def __init__(self, settings: Settings) -> None:
        self._key = hmac.digest(settings.internal_token.encode(), b"cache salt", "sha256")
        self._on = settings.send_cache_salt
        self._one_tenant = len({each.tenant for each in settings.api_keys}) <= 1

    def salted(self, tenant: str, body: JsonObject) -> JsonObject:
        if not self._on:
            return body
        return body | {
            FIELD: hmac.digest(self._key, dump_json([tenant, body.get(FIELD) or ""]).encode(), "sha256").hex()
        }

    def salted_bytes(self, tenant: str, content: bytes) -> bytes:
        """For a body that the gateway does not otherwise read. Its numbers keep their spelling."""
        check_object(parse_json(content))
        try:
            body = exact_json.loads(content.decode("utf-8-sig", "surrogatepass"))
        except ValueError:
            raise InvalidRequest("The request body must be in UTF-8") from None
        return exact_json.dumps(self.salted(tenant, body)).encode() if self._on else content

    def may_give_way_to(self, refusal: EngineRefusal) -> bool:
        """An engine that does not know the field does without it, if there are no tenants to keep apart."""
        return (
            self._one_tenant
            and refusal.status in (400, 422)
            and FIELD.encode() in refusal.content
            and any(
                word in refusal.content.lower()
                for word in (b"unexpected", b"unrecognized", b"unknown", b"not permitted")
            )
        )

    def give_way(self) -> None:
        """Once a request has passed without it. A refusal alone may only quote the request."""
        if self._on:
            log.warning("The engine does not take cache_salt, so none is added from now on")
            self._on = False
