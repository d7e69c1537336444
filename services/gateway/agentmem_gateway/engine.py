"""The HTTP client for the engine. Its failures are translated here, once."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from io import BytesIO
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from agentmem_kv.errors import AgentMemError, EngineTimeout, EngineUnreachable, Unavailable
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject, dump_json, shorten

# uvicorn, which serves vLLM, closes idle connections after 5 s; reusing one then would fail.
_KEEP_ALIVE_S = 3.0
_CONNECT_TIMEOUT_S = 10.0
_PLAIN_BODY_BYTES = 1 << 20
_STOPPING = "The gateway is shutting down. Send the request again"


class EngineRefusal(AgentMemError):
    """The engine's own error, which reaches the client with its status and body."""

    def __init__(self, status: int, content: bytes, headers: Mapping[str, str]) -> None:
        self.status, self.content = status, content
        self.headers = {name: headers[name] for name in ("content-type", "retry-after") if name in headers}
        try:
            self._body = json.loads(content)
            self._body = self._body if "error" in self._body else {"error": self._body}
            message = str(self._body["error"]["message"])
        except (ValueError, KeyError, TypeError):
            self._body, message = None, shorten(content.decode(errors="replace"), 1000)
        super().__init__(message)

    def body(self) -> dict[str, Any]:
        return self._body or super().body()


class Engine:
    def __init__(self, settings: Settings) -> None:
        self._base = settings.upstream.removesuffix("/v1")
        self.host = urlsplit(self._base).hostname
        self._timeout_s = settings.upstream_timeout_s
        self._closed, self._open = False, set[aiohttp.ClientResponse]()
        key = settings.upstream_api_key
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_S),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_TIMEOUT_S, sock_read=self._timeout_s),
            headers={"authorization": f"Bearer {key}"} if key else None,
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        """Ends the requests that are still open, each with an error."""
        self._closed = True
        for response in list(self._open):
            response.close()
        await self._session.close()

    @asynccontextmanager
    async def open(
        self, path: str, content: bytes | None, headers: Mapping[str, str]
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A GET, or with content a POST. Leaving early drops the connection, which cancels the request."""
        method = "GET" if content is None else "POST"
        headers = {"content-type": "application/json", **headers}
        if self._closed:
            raise Unavailable(_STOPPING)
        try:
            async with await self._send(method, path, content, headers) as response:
                if response.status >= 300:
                    raise EngineRefusal(response.status, await response.read(), response.headers)
                self._open.add(response)
                try:
                    yield response
                finally:
                    self._open.discard(response)
        except aiohttp.ClientError as error:
            raise self._translated(error) from None

    async def _send(
        self, method: str, path: str, content: bytes | None, headers: Mapping[str, str]
    ) -> aiohttp.ClientResponse:
        """The session's own timeout starts only once the body is sent, which a frozen engine prevents."""
        try:
            async with asyncio.timeout(self._timeout_s) as deadline:
                return await self._session.request(
                    method, self._base + path, data=_body(content), headers=headers, allow_redirects=False
                )
        except TimeoutError:
            if deadline.expired():
                raise aiohttp.SocketTimeoutError from None
            raise

    async def pieces(self, response: aiohttp.ClientResponse) -> AsyncGenerator[bytes, None]:
        try:
            async for piece in response.content.iter_any():
                yield piece
        except aiohttp.ClientError as error:
            raise self._translated(error) from None

    def _translated(self, error: aiohttp.ClientError) -> AgentMemError:
        if self._closed:
            return Unavailable(_STOPPING)
        if isinstance(error, aiohttp.SocketTimeoutError):
            return EngineTimeout(f"The engine sent nothing for {self._timeout_s:g} s")
        return EngineUnreachable(f"The connection to the engine failed: {error}")

    async def models(self) -> JsonObject:
        async with self.open("/v1/models", None, {}) as response:
            return _parse(await response.read())

    async def chat(self, body: JsonObject, headers: Mapping[str, str]) -> AsyncGenerator[JsonObject, None]:
        """Yields the chunks of a streamed reply, or else the one whole reply."""
        async with self.open("/v1/chat/completions", dump_json(body).encode(), headers) as response:
            if not body.get("stream"):
                yield _parse(await response.read())
                return
            finished = has_calls = False
            async for data in _events(response.content.iter_any()):
                if data.strip() in (b"[DONE]", b""):
                    # Without a finish reason, text may be whole. A call cannot be trusted to be.
                    finished |= bool(data.strip()) and not has_calls
                    continue  # Reading on to the end lets the connection be reused.
                chunk = _parse(data)
                finished |= any(choice.get("finish_reason") for choice in chunk.get("choices") or ())
                has_calls |= any(
                    (each.get("delta") or {}).get("tool_calls") for each in chunk.get("choices") or ()
                )
                yield chunk
            if not finished:
                raise EngineUnreachable("The engine's stream ended before its reply did")


def _body(content: bytes | None) -> BytesIO | bytes | None:
    # A large body is sent piece by piece, so that it does not hold up the event loop.
    return BytesIO(content) if content and len(content) > _PLAIN_BODY_BYTES else content


def _parse(data: bytes) -> JsonObject:
    try:
        value = json.loads(data)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise EngineUnreachable("The engine's answer is not a JSON object")
    if (value.get("error") or value.get("object") == "error") and not value.get("choices"):
        # vLLM refuses some prompts only after it has begun a stream with status 200.
        code = (value["error"] if isinstance(value.get("error"), dict) else value).get("code")
        status = code if isinstance(code, int) and 400 <= code < 500 else 502
        raise EngineRefusal(status, data, {"content-type": "application/json"})
    return value


async def _events(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """The data of each server-sent event, however the bytes were split."""
    pending, data = b"", []
    async for piece in pieces:
        *lines, pending = (pending + piece).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                data.append(line[5:].strip())
            elif data and not line.strip():
                yield b"\n".join(data)
                data = []
