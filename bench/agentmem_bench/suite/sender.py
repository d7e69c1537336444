"""Sending a workload's requests through an arm, and timing them as its client sees them."""

import json
import time
from contextlib import closing
from dataclasses import dataclass

from httpx2 import EventSource

from agentmem_bench.suite.arms import Arm
from agentmem_kv.errors import Unavailable
from agentmem_kv.http_client import Client, Response
from agentmem_kv.text import JsonObject

_PATH = "/v1/chat/completions"
_BROKEN_OFF = 502


@dataclass
class Timed:
    """One request. It holds no text."""

    status: int = 200
    latency_ms: float = 0.0
    ttft_ms: float | None = None
    # Of the last round.
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    hidden_rounds: int = 0
    hidden_prompt_tokens: int = 0
    degraded: bool = False
    finish_reason: str | None = None

    def count(self, usage: JsonObject) -> None:
        self.prompt_tokens, self.completion_tokens = usage["prompt_tokens"], usage["completion_tokens"]
        if totals := usage.get("agentmem"):
            self.hidden_rounds, self.degraded = totals["rounds"] - 1, bool(totals["degraded"])
            self.hidden_prompt_tokens = totals["prompt_tokens"] - usage["prompt_tokens"]


class Sender:
    def __init__(self, arm: Arm, options: JsonObject) -> None:
        self._arm, self._options = arm, options
        self.requests: list[Timed] = []
        self.longest_result = ""

    def ask(self, request: JsonObject) -> str | None:
        """Streams the reply. Returns its text, or None if the request failed."""
        timed, started, pieces = Timed(), time.perf_counter(), []
        body = self._body(request) | {"stream": True, "stream_options": {"include_usage": True}}
        try:
            with closing(Client(self._arm.url)) as client, client.stream("POST", _PATH, body) as response:
                timed.status = response.status_code
                for event in EventSource(response) if timed.status == 200 else ():
                    if not event.data.startswith("{"):
                        continue
                    chunk = json.loads(event.data)
                    if "error" in chunk:
                        timed.status = _BROKEN_OFF
                    if chunk.get("usage"):
                        timed.count(chunk["usage"])
                    for choice in chunk.get("choices") or ():
                        timed.finish_reason = choice.get("finish_reason") or timed.finish_reason
                        delta = choice.get("delta") or {}
                        pieces.append(delta.get("content") or "")
                        if timed.ttft_ms is None and any(delta[key] for key in delta.keys() - {"role"}):
                            timed.ttft_ms = _since_ms(started)
        except Unavailable:
            timed.status = _BROKEN_OFF
        timed.latency_ms = _since_ms(started)
        self.requests.append(timed)
        return "".join(pieces) if timed.status == 200 else None

    def relay(self, request: JsonObject) -> Response:
        """For a harness that wants its replies whole."""
        started = time.perf_counter()
        try:
            with closing(Client(self._arm.url)) as client:
                response = client.request("POST", _PATH, self._body(request))
        except Unavailable as error:
            response = Response(_BROKEN_OFF, {}, json.dumps({"error": {"message": str(error)}}).encode())
        self.requests.append(timed := Timed(response.status, _since_ms(started)))
        if response.status == 200:
            timed.count(response.json()["usage"])
        return response

    def _body(self, request: JsonObject) -> JsonObject:
        results = (each.get("content") for each in request["messages"] if each["role"] == "tool")
        self.longest_result = max([self.longest_result, *(r for r in results if isinstance(r, str))], key=len)
        return self._arm.prepare(request) | self._options


def _since_ms(started: float) -> float:
    return round(1000 * (time.perf_counter() - started), 1)
