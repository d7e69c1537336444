"""The HTTP client for the engine. Its failures become our errors here, and nowhere else."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from io import BytesIO
from urllib.parse import urlsplit

import aiohttp

from agentmem_gateway.wire import sse
from agentmem_gateway.wire.errors import EngineRefusal, read_payload
from agentmem_gateway.wire.protocol import Wire
from agentmem_kv.errors import AgentMemError, EngineTimeout, EngineUnreachable, Unavailable
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject, dump_json

# uvicorn, which serves vLLM, closes a connection after 5 idle seconds. A later reuse would fail.
_KEEP_ALIVE_S = 3.0
_CONNECT_TIMEOUT_S = 10.0
_HEALTH_TIMEOUT_S = 5.0
_PLAIN_BODY_BYTES = 1 << 20
_STOPPING = "The gateway is shutting down. Send the request again"


class Engine:
    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self._base = name, settings.upstreams[name].removesuffix("/v1")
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
        """A GET, or a POST if there is content. Leaving the block early cancels the engine's request."""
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
            raise self._translated(error) from error

    async def _send(
        self, method: str, path: str, content: bytes | None, headers: Mapping[str, str]
    ) -> aiohttp.ClientResponse:
        """aiohttp's timeout starts after the body is sent. A frozen engine never takes it, so we add ours."""
        try:
            async with asyncio.timeout(self._timeout_s) as deadline:
                return await self._session.request(
                    method, self._base + path, data=_body(content), headers=headers, allow_redirects=False
                )
        except TimeoutError as error:
            if deadline.expired():
                raise aiohttp.SocketTimeoutError from error
            raise

    async def pieces(self, response: aiohttp.ClientResponse) -> AsyncGenerator[bytes, None]:
        try:
            async for piece in response.content.iter_any():
                yield piece
        except aiohttp.ClientError as error:
            raise self._translated(error) from error

    def _translated(self, error: aiohttp.ClientError) -> AgentMemError:
        if self._closed:
            return Unavailable(_STOPPING)
        if isinstance(error, aiohttp.SocketTimeoutError):
            return EngineTimeout(f"The engine sent nothing for {self._timeout_s:g} s")
        return EngineUnreachable(f"The connection to the engine failed: {error}")

    async def is_healthy(self) -> bool:
        """Any answer but a server's error will do, since not every engine has this route."""
        try:
            async with asyncio.timeout(_HEALTH_TIMEOUT_S), self.open("/health", None, {}):
                return True
        except EngineRefusal as refusal:
            return refusal.status < 500
        except (AgentMemError, TimeoutError):
            return False

    async def get(self, path: str) -> JsonObject:
        async with self.open(path, None, {}) as response:
            return read_payload(await response.read())

    async def generate(
        self,
        wire: Wire,
        body: JsonObject,
        headers: Mapping[str, str],
        on_headers: Callable[[Mapping[str, str]], None],
        *,
        stream: bool,
    ) -> AsyncGenerator[JsonObject, None]:
        """Yields the payload of each event of a streamed reply, or else the one whole reply."""
        async with self.open(wire.path, dump_json(body).encode(), headers) as response:
            on_headers(response.headers)
            if not stream:
                yield read_payload(await response.read())
                return
            framer, reader = sse.Framer(), wire.stream_reader()
            # Reading on past the last event lets the connection be used again.
            async for piece in response.content.iter_any():
                for event in framer.events(piece):
                    if (payload := reader.read(event)) is not None:
                        yield payload
            reader.check_complete()


def _body(content: bytes | None) -> BytesIO | bytes | None:
    # A large body is sent piece by piece, so that it does not hold up the event loop.
    return BytesIO(content) if content and len(content) > _PLAIN_BODY_BYTES else content
