"""What stands between a workload and the engine, and what that costs in each phase."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from agentmem_bench import baselines, headroom, servers
from agentmem_bench.stack import Stack
from agentmem_bench.suite import matrix
from agentmem_bench.suite.engines import Engine, Page
from agentmem_cli.made_requests import tool_request
from agentmem_cli.replaying.prompts import Meter
from agentmem_kv.text import JsonObject

_STAGE = "agentmem_retriever_stage_duration_seconds"
_RETRIEVAL_STAGES = ("lexical", "dense", "rerank", "pack", "select", "locate")
_EMBEDDING_WAIT_S = 600
_IDLE_CPU_SHARE = 0.2


class Arm:
    """Sends requests on as they are."""

    def __init__(self, url: str) -> None:
        self.url = url

    def prepare(self, request: JsonObject) -> JsonObject:
        return request

    def totals(self) -> dict[str, float]:
        """Its running sums, by phase."""
        return {}

    def searchable_after(self, result: str) -> dict[str, float]:
        """How long content like this takes to become searchable."""
        return {}


class _Excerpting(Arm):
    """Shortens tool results in the client, one request at a time."""

    def __init__(self, url: str, index: Callable[[str], object], excerpt: Callable[[str, str], str]) -> None:
        super().__init__(url)
        self._index, self._excerpt = index, excerpt
        self._totals, self._lock = Counter[str](), threading.Lock()

    def prepare(self, request: JsonObject) -> JsonObject:
        def shorten(result: str, question: str) -> str:
            with self._timed("construction"):
                self._index(result)
            with self._timed("retrieval"):
                return self._excerpt(result, question)

        with self._lock:
            return baselines.with_excerpts(request, shorten)

    def totals(self) -> dict[str, float]:
        return {name: microseconds / 1e6 for name, microseconds in self._totals.items()}

    @contextmanager
    def _timed(self, phase: str) -> Iterator[None]:
        wall, cpu = time.perf_counter(), time.process_time()
        yield
        self._totals[f"{phase}.wall_s"] += round(1e6 * (time.perf_counter() - wall))
        self._totals[f"{phase}.cpu_s"] += round(1e6 * (time.process_time() - cpu))


class _Headroom(Arm):
    def __init__(self, proxy: headroom.Headroom) -> None:
        super().__init__(proxy.url)
        self._pid = proxy.pid

    def totals(self) -> dict[str, float]:
        cpu_s = servers.cpu_s(self._pid)
        return {} if cpu_s is None else {"construction.cpu_s": cpu_s}


class _Gateway(Arm):
    def __init__(self, stack: Stack, model: str) -> None:
        super().__init__(stack.url)
        self._stack, self._model = stack, model

    def totals(self) -> dict[str, float]:
        page = self._once_idle()
        parse, embed = (page.total(f"{_STAGE}_sum", stage=each) for each in ("parse", "embed"))
        storing = page.total("agentmem_segment_store_rpc_duration_seconds_sum", method="PutOriginal")
        ranking = sum(page.total(f"{_STAGE}_sum", stage=each) for each in _RETRIEVAL_STAGES)
        indexing = page.total("agentmem_retriever_indexing_cpu_seconds_total")
        serving = sum(_cpu_s(page, each) for each in ("gateway", "canonicalizer", "retriever"))
        files = [each for each in self._stack.data_dir.rglob("*") if each.is_file()]
        return {
            "construction.wall_s": storing + parse + embed,
            "construction.cpu_s": _cpu_s(page, "segment_store") + indexing,
            # By blocks, since the vector index reserves sparse files.
            "construction.stored_bytes": sum(512 * each.stat().st_blocks for each in files),
            # Under `thorough`, dense search waits for the embedding.
            "retrieval.wall_s": ranking - embed * (self._stack.settings.get("profile") == "thorough"),
            "retrieval.cpu_s": serving - indexing,
        }

    def searchable_after(self, result: str) -> dict[str, float]:
        def embedded() -> float:
            return Page(self.url).total(f"{_STAGE}_count", stage="embed")

        # White space makes it new, and leaves its format alone.
        fresh = result + "".join(" \n"[byte % 2] for byte in os.urandom(32))
        request = tool_request("What is this about?", "read", {}, fresh) | {"model": self._model}
        before, started = embedded(), time.perf_counter()
        if not self._stack.client.request("POST", "/v1/assemble", request).json().get("references"):
            return {}
        found = {"construction.searchable_s": time.perf_counter() - started}
        while before and time.perf_counter() < started + _EMBEDDING_WAIT_S:
            if embedded() > before:
                return found | {"construction.dense_searchable_s": time.perf_counter() - started}
            time.sleep(0.1)
        return found

    def _once_idle(self) -> Page:
        """Embedding in the background is part of the cost."""
        page = Page(self.url)
        while True:
            time.sleep(0.5)
            last, page = page, Page(self.url)
            if _cpu_s(page, "retriever") - _cpu_s(last, "retriever") < 0.5 * _IDLE_CPU_SHARE:
                return page


def _cpu_s(page: Page, service: str) -> float:
    return page.total(f"agentmem_{service}_process_cpu_seconds_total")


@contextmanager
def opened(
    spec: matrix.ArmSpec, engine: Engine, tokenizer: str, private: Path
) -> Iterator[tuple[Arm, Stack]]:
    """The stack's monitor watches the engine in every arm, whether or not requests go through the stack."""
    own = spec.settings if isinstance(spec, matrix.GatewaySpec) else {"profile": "fast"}
    with Stack(engine.url, **{"kv_events": engine.kv_events, "tokenizer": tokenizer} | own) as stack:
        stack.wait_for_models()
        match spec:
            case matrix.Direct():
                yield Arm(engine.url), stack
            case matrix.GatewaySpec():
                yield _Gateway(stack, engine.model), stack
            case matrix.Truncation():
                meter = Meter(tokenizer)
                cut = cache(lambda result: baselines.truncated(result, meter, spec.tokens))
                yield _Excerpting(engine.url, cut, lambda result, _: cut(result)), stack
            case matrix.RecipeSpec():
                recipe = baselines.Recipe(Meter(tokenizer))
                yield _Excerpting(engine.url, recipe.index, recipe.excerpt), stack
            case matrix.HeadroomSpec():
                with headroom.running(Path(spec.program), engine.url, private / "headroom.log") as proxy:
                    yield _Headroom(proxy), stack
