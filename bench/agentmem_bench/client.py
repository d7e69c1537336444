"""A small HTTP client that adds next to nothing to a timing."""

import http.client
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from agentmem_kv.errors import AgentMemError


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    content: bytes

    def json(self) -> Any:
        return json.loads(self.content)


class Client:
    """One kept-alive connection to the origin of `url`."""

    def __init__(self, url: str, headers: Mapping[str, str] | None = None, timeout_s: float = 3600) -> None:
        parts = urlsplit(url)
        connect = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        self._connection = connect(parts.netloc, timeout=timeout_s)
        self._prefix = parts.path.rstrip("/").removesuffix("/v1")
        self._headers = {"content-type": "application/json", **(headers or {})}

    def close(self) -> None:
        self._connection.close()

    def request(
        self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Response:
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        try:
            return self.exchange(method, path, content, headers or {})
        except (http.client.RemoteDisconnected, BrokenPipeError, ConnectionResetError):
            # The server closed the idle connection.
            return self.exchange(method, path, content, headers or {})

    def exchange(self, method: str, path: str, content: bytes | None, headers: Mapping[str, str]) -> Response:
        try:
            self._connection.request(method, self._prefix + path, content, {**self._headers, **headers})
            response = self._connection.getresponse()
            return Response(
                response.status,
                {name.lower(): value for name, value in response.getheaders()},
                response.read(),
            )
        except (OSError, http.client.HTTPException):
            self._connection.close()
            raise

    def open(self, path: str, body: Any) -> http.client.HTTPResponse:
        """A POST whose response is read as it comes."""
        self._connection.request("POST", self._prefix + path, json.dumps(body).encode(), self._headers)
        return self._connection.getresponse()

    def call(self, path: str, body: Any = None) -> Any:
        """A POST, or without a body a GET, that must succeed."""
        try:
            response = self.request("GET" if body is None else "POST", path, body)
        except OSError as error:
            raise AgentMemError(
                f"Cannot reach {self._connection.host}:{self._connection.port}: {error}"
            ) from None
        if response.status != 200:
            raise AgentMemError(
                f"{path} answered {response.status}: {response.content[:500].decode(errors='replace')}"
            )
        return json.loads(response.content or "null")
