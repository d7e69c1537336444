"""A real vLLM as the cache and the clock of a scripted engine, which still gives the recorded replies."""

import secrets
from contextlib import closing

from agentmem_cli.simulation.gpu import Job
from agentmem_kv.errors import AgentMemError
from agentmem_kv.http_client import Client
from agentmem_kv.text import JsonObject

_TIMEOUT_S = 3600


class RealGpu:
    def __init__(self, upstream: str) -> None:
        """A salt of its own keeps it out of what earlier runs left in the cache."""
        self._upstream, self._salt = upstream, secrets.token_hex(8)
        with self._client() as engine:
            self._model = engine.call("/v1/models")["data"][0]["id"]

    def serve(self, request: JsonObject, output_tokens: int) -> Job:
        """The engine reads the prompt and writes as many tokens as the recorded reply has."""
        body = {
            "model": self._model,
            "messages": request["messages"],
            "tools": request.get("tools"),
            "tool_choice": "none",
            "max_tokens": max(output_tokens, 1),
            "ignore_eos": True,
            "cache_salt": self._salt + request.get("cache_salt", ""),
        }
        with self._client() as engine:
            usage = engine.call("/v1/chat/completions", body)["usage"]
        if not usage.get("prompt_tokens_details"):
            raise AgentMemError("Start vLLM with --enable-prompt-tokens-details")
        job = Job([(None, usage["prompt_tokens"])], output_tokens)
        job.cached_tokens = usage["prompt_tokens_details"]["cached_tokens"]
        return job

    def metrics_page(self) -> str:
        with self._client() as engine:
            return engine.request("GET", "/metrics").content.decode()

    def _client(self) -> closing[Client]:
        return closing(Client(self._upstream, timeout_s=_TIMEOUT_S))
