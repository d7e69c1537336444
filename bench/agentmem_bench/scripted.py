"""An engine whose replies are chosen by its caller, in chat's form whatever the route."""

import json
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from agentmem_bench.fleet.real_gpu import RealGpu
from agentmem_bench.modelled import ModelledGpu
from agentmem_cli.replaying import protocols
from agentmem_kv.text import JsonObject

MODEL = "scripted"


@dataclass(frozen=True)
class Raw:
    """A response that is sent as it is, piece by piece."""

    status: int
    pieces: Iterable[bytes]
    content_type: str = "application/json"


@dataclass(frozen=True)
class Received:
    path: str
    headers: dict[str, str]
    body: Any

    @property
    def as_chat(self) -> Any:
        protocol = protocols.BY_PATH.get(self.path.partition("?")[0])
        return protocol.as_chat(self.body) if protocol else self.body


# An assistant message, a whole completion, or a function from the request to either.
Reply = JsonObject | Raw | Callable[[JsonObject], JsonObject | Raw]


def calling(tool: str, call_id: str, /, **arguments: Any) -> JsonObject:
    """A reply that calls one tool."""
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": call_id, "type": "function", "function": function}],
    }


class ScriptedEngine:
    def __init__(
        self,
        *,
        max_model_len: int | None = None,
        keeps_requests: bool = True,
        gpu: ModelledGpu | RealGpu | None = None,
        port: int = 0,
    ) -> None:
        """With a GPU, a reply takes that GPU's time, and has its usage."""
        self._keeps_requests, self.gpu = keeps_requests, gpu
        self.replies: deque[Reply] = deque()
        self.default: Reply = {"role": "assistant", "content": "Done."}
        self.received: list[Received] = []
        # How streamed text is cut into deltas, and how the stream's bytes are cut into writes.
        self.split_text: Callable[[str], Iterable[str]] = lambda text: [text]
        self.split_bytes: Callable[[bytes], Iterable[bytes]] = lambda data: [data]
        self.listing = {
            "object": "list",
            "data": [{"id": MODEL, "object": "model", "max_model_len": max_model_len}],
        }
        # What a GET of any path but that of the models gives.
        self.pages: dict[str, str | Callable[[], str]] = (
            {"/metrics": gpu.metrics_page, "/health": ""} if gpu else {}
        )
        # These go with every response.
        self.headers: dict[str, str] = {}
        # vLLM says what it found cached only if it was started with a flag.
        self.tells_cached = True
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.engine = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request: Received) -> Raw:
        if isinstance(self.gpu, ModelledGpu) and request.path.endswith("/render"):
            return Raw(200, [self.gpu.rendered(request.body)])
        if self._keeps_requests:
            self.received.append(request)
        reply = self.replies.popleft() if self.replies else self.default
        reply = reply(request.body) if callable(reply) else reply
        if isinstance(reply, Raw):
            return reply
        completion = _completion(reply, request.body)
        if self.gpu:
            job = self.gpu.serve(request.as_chat, completion["usage"]["completion_tokens"])
            prompt, cached = job.prompt_tokens, job.cached_tokens
            completion["usage"] |= {
                "prompt_tokens": prompt,
                "total_tokens": prompt + completion["usage"]["completion_tokens"],
                "prompt_tokens_details": {"cached_tokens": cached} if self.tells_cached else None,
            }
        protocol = protocols.BY_PATH.get(request.path.partition("?")[0])
        whole = protocol.reply(completion, request.body) if protocol else completion
        if not request.body.get("stream"):
            return Raw(200, [json.dumps(whole).encode()])
        if protocol:
            named = protocol.events(whole, self.split_text)
            text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in named)
            return Raw(200, self.split_bytes(text.encode()), "text/event-stream")
        with_usage = (request.body.get("stream_options") or {}).get("include_usage", False)
        events = "".join(f"data: {json.dumps(each)}\n\n" for each in self._chunks(completion, with_usage))
        return Raw(200, self.split_bytes(f"{events}data: [DONE]\n\n".encode()), "text/event-stream")

    def _chunks(self, completion: JsonObject, with_usage: bool) -> Iterator[JsonObject]:
        envelope = {name: value for name, value in completion.items() if name not in ("choices", "usage")}
        envelope["object"] = "chat.completion.chunk"
        for choice in completion["choices"]:
            for delta in self._deltas(choice["message"]):
                yield envelope | {
                    "choices": [{"index": choice["index"], "delta": delta, "finish_reason": None}]
                }
            ending = {name: value for name, value in choice.items() if name != "message"}
            yield envelope | {"choices": [ending | {"delta": {}}]}
        if with_usage:
            yield envelope | {"choices": [], "usage": completion["usage"]}

    def _deltas(self, message: JsonObject) -> Iterator[JsonObject]:
        yield {"role": "assistant", "content": ""}
        for name in ("reasoning", "reasoning_content", "content"):
            yield from ({name: piece} for piece in self.split_text(message.get(name) or "") if piece)
        for index, call in enumerate(message.get("tool_calls") or ()):
            yield {"tool_calls": [call | {"index": index, "function": {"name": call["function"]["name"]}}]}
            for piece in self.split_text(call["function"]["arguments"]):
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


# A higher count would look like the window of an engine that drops history.
_MOST_COUNTED = 1000


def _completion(reply: JsonObject, request: JsonObject) -> JsonObject:
    """Its usage counts messages and characters, not tokens."""
    reason = "tool_calls" if reply.get("tool_calls") else "stop"
    whole = (
        reply
        if "choices" in reply
        else {"choices": [{"index": 0, "message": reply, "finish_reason": reason}]}
    )
    prompt, written = (
        min(len(request.get("messages") or ()), _MOST_COUNTED),
        len(json.dumps(whole["choices"][0]["message"])) // 10,
    )
    usage = {"prompt_tokens": prompt, "completion_tokens": written, "total_tokens": prompt + written}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": MODEL,
        "usage": usage,
    } | whole


class _Server(ThreadingHTTPServer):
    engine: ScriptedEngine
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def finish(self) -> None:
        with suppress(ConnectionError):
            super().finish()

    def do_GET(self) -> None:
        engine = self.server.engine
        page = (
            json.dumps(engine.listing) if self.path.startswith("/v1/models") else engine.pages.get(self.path)
        )
        self._send(
            Raw(404, [b"{}"]) if page is None else Raw(200, [(page() if callable(page) else page).encode()])
        )

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self._send(self.server.engine.answer(Received(self.path, headers, body)))

    def _send(self, raw: Raw) -> None:
        self.send_response(raw.status)
        self.send_header("content-type", raw.content_type)
        self.send_header("transfer-encoding", "chunked")
        for name, value in self.server.engine.headers.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in filter(None, raw.pieces):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            if raw.content_type != "application/json":
                self.wfile.flush()
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, format: str, *args: Any) -> None:
        pass
