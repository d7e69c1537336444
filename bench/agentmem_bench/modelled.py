"""The model of a GPU in real time, as the cache and the clock of a scripted engine."""

import json
import math
import threading
import time
from collections.abc import Callable
from itertools import accumulate

from agentmem_cli.replaying.prompts import texts
from agentmem_cli.simulation.gpu import Gpu, Hardware, Job, Part
from agentmem_kv.text import JsonObject

_BLOCK_TOKENS = 16
# No new request waits longer than this, in the model's time, to join the batch.
_STRIDE_S = 0.1


class ModelledGpu:
    def __init__(self, hardware: Hardware, count: Callable[[str], int], speed: float = math.inf) -> None:
        """It runs `speed` times as fast as the hardware. `count` gives a text's tokens."""
        self.hardware, self._count, self._speed = hardware, count, speed
        self.prompt_tokens = self.uncached_tokens = 0
        self._gpu, self._began = Gpu(hardware), time.monotonic()
        self._lock, self._done = threading.Lock(), dict[Job, threading.Event]()
        self._sizes: dict[int, int] = {}

    def serve(self, request: JsonObject, output_tokens: int) -> Job:
        """Returns once the reply to this chat request would be written."""
        job, done = Job(self._parts(request), max(output_tokens, 1)), threading.Event()
        with self._lock:
            self._gpu.submit(job, self._now() if self._speed < math.inf else 0)
            if not self._done:
                threading.Thread(target=self._drive, daemon=True).start()
            self._done[job] = done
        done.wait()
        return job

    def rendered(self, request: JsonObject) -> bytes:
        """As vLLM answers a router that asks for a prompt's tokens. Equal prefixes get equal ids."""
        ids = b"".join(b"%d," % (hash(key) % 1000) * tokens for key, tokens in self._parts(request))
        return b'{"token_ids": [%s]}' % ids.removesuffix(b",")

    def metrics_page(self) -> str:
        """As vLLM spells them. It says nothing of a host tier, so that hits must show one."""
        gpu, tokens = self._gpu, self.hardware.cache_tokens
        blocks = f'block_size="{_BLOCK_TOKENS}",num_gpu_blocks="{tokens // _BLOCK_TOKENS}"'
        values = {
            "kv_cache_usage_perc": gpu.pinned_tokens / tokens,
            "num_requests_running": len(gpu.running),
            "num_requests_waiting": len(gpu.waiting),
        }
        lines = [f'vllm:{name}{{engine="0"}} {value:f}\n' for name, value in values.items()]
        return "".join(
            [f'vllm:cache_config_info{{engine="0",{blocks},kv_cache_size_tokens="{tokens}"}} 1.0\n', *lines]
        )

    def _parts(self, request: JsonObject) -> list[Part]:
        """The tools, and then each message."""
        parts = [
            texts(request | {"messages": []}),
            *(texts({"messages": [each]}) for each in request["messages"]),
        ]
        start = hash(json.dumps(request.get("cache_salt")))
        keys = [*accumulate(parts, lambda before, part: hash((before, *part)), initial=start)][1:]
        for key, part in zip(keys, parts, strict=True):
            if key not in self._sizes:
                self._sizes[key] = sum(map(self._count, part))
        return [(key, self._sizes[key]) for key in keys]

    def _now(self) -> float:
        return (time.monotonic() - self._began) * self._speed

    def _drive(self) -> None:
        """The model's own clock never waits for this thread, so a late wake-up costs it no throughput."""
        while True:
            with self._lock:
                gpu = self._gpu
                changed = gpu.run(gpu.clock + _STRIDE_S * (1 if self._speed < math.inf else 1e9))
            time.sleep(max(gpu.clock - self._now(), 0) / self._speed)
            with self._lock:
                for job in changed:
                    if job.written_tokens >= job.output_tokens:
                        self.prompt_tokens += job.prompt_tokens
                        self.uncached_tokens += job.prompt_tokens - job.cached_tokens
                        self._done.pop(job).set()
                if not self._done:
                    return
