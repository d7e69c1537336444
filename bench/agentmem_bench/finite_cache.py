"""A prefix cache of a fixed size, for the scripted engine."""

import json
import threading
from collections import OrderedDict
from collections.abc import Callable
from itertools import accumulate, takewhile

from agentmem_bench.prompts import texts
from agentmem_kv.text import JsonObject


class FiniteCache:
    """It keeps whole messages, and evicts the least recently used, a prompt's tail first."""

    def __init__(self, capacity_tokens: int, count: Callable[[str], int]) -> None:
        self.capacity_tokens, self._count = capacity_tokens, count
        self.prompt_tokens = self.uncached_tokens = self._held_tokens = 0
        self._held: OrderedDict[int, int] = OrderedDict()
        self._lock = threading.Lock()

    def admit(self, request: JsonObject) -> tuple[int, int]:
        """The tokens of a chat request's prompt, and how many of them were cached."""
        parts = [texts(request | {"messages": []})]
        parts += [texts({"messages": [message]}) for message in request["messages"]]
        start = hash(json.dumps(request.get("cache_salt")))
        keys = list(accumulate(parts, lambda before, part: hash((before, *part)), initial=start))[1:]
        with self._lock:
            held = self._held
            cached = sum(held[key] for key in takewhile(held.__contains__, keys))
            for key, part in zip(reversed(keys), reversed(parts), strict=True):
                if key not in held:
                    held[key] = sum(map(self._count, part))
                    self._held_tokens += held[key]
                held.move_to_end(key)
            prompt = sum(held[key] for key in keys)
            while self._held_tokens > self.capacity_tokens:
                self._held_tokens -= held.popitem(last=False)[1]
            self.prompt_tokens += prompt
            self.uncached_tokens += prompt - cached
        return prompt, cached

    def clear(self) -> None:
        with self._lock:
            self._held.clear()
            self._held_tokens = 0

    def metrics_page(self) -> str:
        """Only its size, as vLLM gives it."""
        return f'vllm:cache_config_info{{engine="0",kv_cache_size_tokens="{self.capacity_tokens}"}} 1.0\n'
