"""Checking a request's key, and reading the gateway's own headers."""

from collections.abc import Mapping
from contextlib import suppress
from typing import cast, get_args

from agentmem_gateway.access.keyring import Keyring
from agentmem_gateway.api.local_only import check_web_origin
from agentmem_gateway.conversation import known_clients
from agentmem_gateway.conversation.caller import Caller, Scope
from agentmem_kv.errors import InvalidRequest
from agentmem_kv.memories import NAME_CHARS, PRIVATE, SHARED
from agentmem_kv.settings import ApiKey, Mode, Settings
from agentmem_kv.text import shorten

_FORWARDED = ("x-", "anthropic-", "openai-", "traceparent", "tracestate")
# Routers read these, and they hold no secret, whatever their names suggest.
_FOR_ROUTERS = ("session-id", "thread-id", "x-session-token", "x-session-key", "x-routing-key")
# With the last two, a client would jump vLLM's queue, or choose its engine.
_KEPT_BACK = ("x-agentmem-", "x-forwarded-", "x-stainless-", "x-vllm-priority", "x-data-parallel-rank")
# A client may repeat its key in a header of its own, which is then kept back. A shorter key is not
# looked for, because it would match by chance.
_SHORTEST_SOUGHT_KEY = 6
_SECRET_WORDS = ("key", "auth", "token", "secret", "cookie")
_VISIBILITY = "x-agentmem-visibility"
_WITHOUT_KEYS = ApiKey(key="unused", tenant="default", admin=True)


class Auth:
    def __init__(self, settings: Settings, keyring: Keyring) -> None:
        self._keyring, self._default_mode, self._any_host = keyring, settings.mode, settings.allow_anonymous

    async def admit(self, headers: Mapping[str, str], request_id: str) -> Caller:
        """`headers` has lower-case names."""
        scheme, _, token = headers.get("authorization", "").partition(" ")
        # Anthropic's clients, which use /v1/messages, send their key in x-api-key.
        key = token.strip() if scheme.lower() == "bearer" else headers.get("x-api-key", "")
        if holder := await self._keyring.check(key):
            entry = holder.entry
        else:
            check_web_origin(headers, any_host=self._any_host)
            entry, key = _WITHOUT_KEYS, ""
        mode = headers.get("x-agentmem-mode", entry.mode or self._default_mode).strip().lower()
        if mode not in get_args(Mode):
            raise InvalidRequest(
                f"'x-agentmem-mode' must be auto, always, canonical or off, not {mode!r}",
                param="x-agentmem-mode",
            )
        forwarded = {name: value for name, value in headers.items() if _is_for_engine(name, value, key)}
        return Caller(
            request_id,
            entry.tenant,
            entry.owner,
            entry.admin,
            cast(Mode, mode),
            _scope(headers, entry),
            forwarded,
            key_name=holder.name if holder else "",
            has_key=holder is not None,
            client=known_clients.name_of(headers),
        )


def _scope(headers: Mapping[str, str], key: ApiKey) -> Scope:
    """A header beats the key's setting."""
    name = _name(headers, "x-agentmem-scope") if "x-agentmem-scope" in headers else key.scope
    headers = {"x-agentmem-inject": str(key.inject and bool(name)), **headers}
    scope = Scope(
        name,
        _name(headers, "x-agentmem-session") or known_clients.session_of(headers)[:NAME_CHARS],
        _choice(headers, _VISIBILITY, SHARED, PRIVATE) if _VISIBILITY in headers else "",
        _choice(headers, "x-agentmem-inject", "false", "true") == "true",
    )
    if scope.inject and not scope.name:
        raise InvalidRequest("'x-agentmem-inject' needs 'x-agentmem-scope'", param="x-agentmem-scope")
    return scope


def _name(headers: Mapping[str, str], header: str) -> str:
    """HTTP hands over bytes as Latin-1. They are read as UTF-8 if they can be."""
    name = headers.get(header, "")
    with suppress(UnicodeError):
        name = name.encode("latin-1").decode()
    if len(name) > NAME_CHARS:
        raise InvalidRequest(f"'{header}' is longer than the limit of {NAME_CHARS} characters", param=header)
    return name


def _choice(headers: Mapping[str, str], header: str, first: str, second: str) -> str:
    """The first value is the default."""
    if (value := headers.get(header, first).strip().lower()) not in (first, second):
        raise InvalidRequest(
            f"'{header}' must be {first} or {second}, not {shorten(value, 40)!r}", param=header
        )
    return value


def _is_for_engine(name: str, value: str, key: str) -> bool:
    is_wanted = name in _FOR_ROUTERS or (
        name.startswith(_FORWARDED)
        and not name.startswith(_KEPT_BACK)
        and not any(word in name for word in _SECRET_WORDS)
    )
    return is_wanted and value.isprintable() and not (len(key) >= _SHORTEST_SOUGHT_KEY and key in value)
