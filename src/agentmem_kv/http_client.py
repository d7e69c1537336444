"""The HTTP client of the commands, the monitor and the benchmarks. It never repeats a request."""

import json
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import httpx2

from agentmem_kv.errors import AgentMemError, InvalidRequest, Unavailable

_default_tls = cache(ssl.create_default_context)


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    content: bytes

    def json(self) -> Any:
        return json.loads(self.content)


class Client:
    """Paths are added to `url`, less its /v1. A call raises Unavailable if the connection fails."""

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str] | None = None,
        timeout_s: float = 3600,
        *,
        verify: bool = True,
        follow_redirects: bool = False,
    ) -> None:
        self._base = url.rstrip("/").removesuffix("/v1")
        self._http = httpx2.Client(
            headers={"content-type": "application/json", **(headers or {})},
            timeout=timeout_s,
            verify=verify and _default_tls(),
            trust_env=False,
            follow_redirects=follow_redirects,
        )

    def close(self) -> None:
        self._http.close()

    @contextmanager
    def stream(
        self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Iterator[httpx2.Response]:
        """A body that is not bytes is sent as JSON. The response is read as it comes."""
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        try:
            with self._http.stream(method, self._base + path, content=content, headers=headers) as response:
                yield response
        except httpx2.InvalidURL as error:
            raise InvalidRequest(f"{self._base + path!r} is not a URL: {error}") from error
        except httpx2.RequestError as error:
            raise Unavailable(f"Cannot reach {self._base or path}: {error}") from error

    def request(
        self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Response:
        with self.stream(method, path, body, headers) as response:
            return Response(response.status_code, response.headers, response.read())

    def call(self, path: str, body: Any = None) -> Any:
        """A POST, or a GET if there is no body. It must succeed, and its JSON is returned."""
        response = self.request("GET" if body is None else "POST", path, body)
        if response.status != 200:
            raise AgentMemError(
                f"{path} answered {response.status}: {response.content[:500].decode(errors='replace')}"
            )
        return json.loads(response.content or "null")
