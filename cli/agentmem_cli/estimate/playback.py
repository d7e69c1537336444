"""A real gateway, in front of an engine that gives back recorded replies. Both stay on this machine."""

import json
import secrets
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from agentmem_cli.local_gateway import LocalGateway
from agentmem_cli.replaying import protocols
from agentmem_cli.replaying.trace import Trace
from agentmem_kv.errors import AgentMemError
from agentmem_kv.http_client import Client
from agentmem_kv.text import JsonObject

_MODEL = "scripted"
_STEP_HEADER = "x-replayed-step"
_TIMEOUT_S = 600
_OTHER_REPLY = {"role": "assistant", "content": "Done."}


class Refused(AgentMemError):
    """The gateway has not sent a step on."""


class _Engine(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        # By the name of a step: the reply that it is to get, and then the first prompt that has come for it.
        self.replies: dict[str, JsonObject] = {}
        self.prompts: dict[str, JsonObject] = {}


class _Handler(BaseHTTPRequestHandler):
    server: _Engine
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self._send({"object": "list", "data": [{"id": _MODEL, "object": "model"}]})

    def do_POST(self) -> None:
        body, name = (
            json.loads(self.rfile.read(int(self.headers["content-length"]))),
            self.headers[_STEP_HEADER],
        )
        protocol, reply = protocols.BY_PATH[self.path], self.server.replies.pop(name, None)
        if reply:
            self.server.prompts[name] = protocol.as_chat(body)
        choice = {"message": reply or _OTHER_REPLY, "finish_reason": "stop"}
        usage = dict.fromkeys(("prompt_tokens", "completion_tokens", "total_tokens"), 0)
        self._send(protocol.reply({"id": name, "choices": [choice], "usage": usage}, body))

    def _send(self, answer: JsonObject) -> None:
        content = json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Playback:
    def __init__(self, engine: _Engine, url: str, key: str) -> None:
        self._engine, self._url, self._headers = engine, url, {"authorization": f"Bearer {key}"}

    def prompts(self, trace: Trace, path: str) -> Iterator[tuple[int, list[JsonObject], JsonObject]]:
        """For each step: its position and, in chat's form, its new messages and the engine's prompt."""
        protocol, history = (
            protocols.BY_PATH[path],
            "messages" if path == protocols.messages.PATH else "input",
        )
        head = protocol.request({"model": _MODEL, "tools": trace.tools, "messages": trace.messages[:1]})
        opening, items, done = (
            json.dumps(protocols.chat.others(head, history))[:-1].encode(),
            list[bytes](),
            1,
        )
        with closing(Client(self._url, self._headers, _TIMEOUT_S)) as client:
            for step in trace.steps:
                # Each message is converted once. The first is there so that no other is taken for the head.
                added = protocol.request({"messages": [trace.messages[0], *trace.messages[done:step]]})
                items += (json.dumps(item).encode() for item in added[history])
                name, done = secrets.token_hex(16), step
                self._engine.replies[name] = trace.messages[step]
                body = b'%s, "%s": [%s]}' % (opening, history.encode(), b", ".join(items))
                response = client.request("POST", path, body, {_STEP_HEADER: name})
                if name not in self._engine.prompts:
                    raise Refused(f"a run ends at a refused step: {response.json()['error']['message']}")
                yield step, protocol.as_chat(added)["messages"][1:], self._engine.prompts.pop(name)


@contextmanager
def playback(tokenizer: str) -> Iterator[Playback]:
    """The gateway's store is a temporary folder, and only this process has its key."""
    key = secrets.token_hex(16)
    settings = {
        "profile": "fast",
        "api_keys": f"{key}:estimate",
        "inspector_requests": 0,
        "max_hold_s": 0,
        "drain_s": 0,
    }
    settings |= {"tokenizer": tokenizer} if tokenizer else {}
    with _Engine() as engine:
        threading.Thread(target=engine.serve_forever, args=(0.05,), daemon=True).start()
        try:
            upstream = f"http://127.0.0.1:{engine.server_port}/v1"
            with LocalGateway(upstream, {"HF_HUB_OFFLINE": "1", "no_proxy": "*"}, **settings) as gateway:
                yield Playback(engine, gateway.url, key)
        finally:
            engine.shutdown()
