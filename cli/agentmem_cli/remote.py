"""A running gateway, as the commands that look at one reach it."""

import json
from contextlib import closing
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from agentmem_hooks.places import local_url
from agentmem_kv.errors import AgentMemError, Forbidden, InvalidRequest, NotFound, Unavailable
from agentmem_kv.http_client import Client
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject, printable

_TIMEOUT_S = 30


class Remote:
    def __init__(self, url: str | None, key: str, settings: Settings, *, as_admin: bool = True) -> None:
        """Without a URL or a key, the settings say which gateway is meant, and which key opens it."""
        self.url = url or local_url(settings.host, settings.http_port, settings.tls_cert)
        # A key from the settings is never sent to a URL that they do not name.
        key = key or next((each.key for each in settings.api_keys if each.admin and as_admin and not url), "")
        self.headers = {"authorization": f"Bearer {key}"} if key else {}
        self.origin = self.url.rstrip("/").removesuffix("/v1")
        self._wanted = "an admin key" if as_admin else "a key"
        try:
            if urlsplit(self.url).scheme not in ("http", "https") or urlsplit(self.url).port == 0:
                raise ValueError
        except ValueError as error:
            raise InvalidRequest(f"--url must be like http://127.0.0.1:8080, not {self.url!r}") from error

    def check_access(self) -> None:
        self.get("/v1/memories/audit?scope=default&limit=1")

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    @staticmethod
    def path(route: str, /, *names: str, **query: object) -> str:
        """Names and values stay text, whatever they hold."""
        steps = (quote(name, safe="", errors="replace") for name in names)
        return "/".join([route, *steps]) + f"?{urlencode(query, doseq=True, errors='replace')}" * bool(query)

    def call(
        self, method: str, path: str, body: JsonObject | None = None, timeout_s: float = _TIMEOUT_S
    ) -> Any:
        content = self.content(method, path, body, timeout_s)
        try:
            return json.loads(content) if content else None
        except ValueError as error:
            raise self._stranger() from error

    def _stranger(self) -> AgentMemError:
        return AgentMemError(f"What answers at {self.url} is not an AgentMem-KV gateway. Set --url")

    def content(
        self, method: str, path: str, body: JsonObject | None = None, timeout_s: float = _TIMEOUT_S
    ) -> bytes:
        try:
            with closing(Client(self.url, self.headers, timeout_s)) as client:
                response = client.request(method, path, body)
            if response.status in (200, 204):
                return response.content
            message = printable(response.json()["error"]["message"])
        except Unavailable as error:
            raise Unavailable(
                f"Cannot reach the gateway at {self.url}: {error.__cause__}. Set --url"
            ) from error
        except (ValueError, KeyError, TypeError) as error:
            raise self._stranger() from error
        if response.status == 401 or (response.status == 403 and self._wanted != "a key"):
            why = f". {message}" if message.startswith("This key") else ""
            raise Forbidden(f"The gateway wants {self._wanted}. Set AGENTMEM_KEY or --key{why}")
        raise {403: Forbidden, 404: NotFound, 503: Unavailable}.get(response.status, AgentMemError)(message)
