"""Who is calling, and what they asked for in their headers."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast, get_args

from agentmem_gateway import exposure
from agentmem_gateway.record import Record
from agentmem_kv.errors import Forbidden, InvalidRequest, Unauthenticated
from agentmem_kv.settings import Mode, Settings
from agentmem_kv.text import encode

_FORWARDED = ("x-", "anthropic-", "openai-", "traceparent", "tracestate")
_KEPT_BACK = ("x-agentmem-", "x-forwarded-", "x-stainless-")
# A client may repeat its key under a name of its own. A shorter one would match by chance.
_SHORTEST_SOUGHT_KEY = 6
_SECRET_WORDS = ("key", "auth", "token", "secret", "cookie")


@dataclass(frozen=True)
class Caller:
    """One request's identity and options."""

    tenant: str
    owner: str
    admin: bool
    mode: Mode
    engine_headers: Mapping[str, str]
    record: Record

    @property
    def degraded(self) -> set[str]:
        """Collects the parts that fail while the request is served."""
        return self.record.degraded

    def require_admin(self) -> None:
        if not self.admin:
            raise Forbidden("This operation needs an admin key")


class Doorkeeper:
    def __init__(self, settings: Settings) -> None:
        # Looking keys up by hash keeps the time taken from hinting at their bytes.
        self._keys = {_hashed(entry.key): entry for entry in settings.api_keys}
        self._default_mode, self._any_host = settings.mode, settings.allow_anonymous

    def admit(self, headers: Mapping[str, str], record: Record) -> Caller:
        """`headers` has lower-case names."""
        tenant, owner, admin, key = "default", "", True, ""
        if self._keys:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            # Anthropic's clients, which use /v1/messages, send their key in x-api-key.
            key = token.strip() if scheme.lower() == "bearer" else headers.get("x-api-key", "")
            entry = self._keys.get(_hashed(key))
            if entry is None:
                raise Unauthenticated("Send a valid key as 'Authorization: Bearer KEY'")
            tenant, owner, admin = entry.tenant, entry.owner, entry.admin
        else:
            exposure.check_web_origin(headers, any_host=self._any_host)
        mode = headers.get("x-agentmem-mode", self._default_mode).strip().lower()
        if mode not in get_args(Mode):
            raise InvalidRequest(
                f"'x-agentmem-mode' must be auto, always, canonical or off, not {mode!r}",
                param="x-agentmem-mode",
            )
        forwarded = {name: value for name, value in headers.items() if _is_for_engine(name, value, key)}
        return Caller(tenant, owner, admin, cast(Mode, mode), forwarded, record)


def _is_for_engine(name: str, value: str, key: str) -> bool:
    return (
        name.startswith(_FORWARDED)
        and not name.startswith(_KEPT_BACK)
        and not any(word in name for word in _SECRET_WORDS)
        and not (len(key) >= _SHORTEST_SOUGHT_KEY and key in value)
        and value.isprintable()
    )


def _hashed(key: str) -> bytes:
    return hashlib.sha256(encode(key)).digest()
