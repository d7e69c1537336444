"""The crowded replay: recorded runs take steps in turn, on an engine whose cache they must share."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import cycle, islice
from pathlib import Path

from agentmem_bench import headroom
from agentmem_bench.blind import BlindSteps
from agentmem_bench.datasets import traces
from agentmem_bench.datasets.case import find
from agentmem_bench.datasets.traces import Trace
from agentmem_bench.finite_cache import FiniteCache
from agentmem_bench.postgres import Postgres
from agentmem_bench.prompts import Meter
from agentmem_bench.report import print_table
from agentmem_bench.scripted import MODEL, ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_kv.errors import AgentMemError
from agentmem_kv.http_client import Client

ARMS = ("direct", "headroom", "fixed", "gateway")
_WINDOW_TOKENS = 131_072


@dataclass(frozen=True)
class Plan:
    tokenizer: str
    caches: Sequence[int]
    agents: Sequence[int]
    arms: Sequence[str]
    # The fixed arm's `context_budget`, and the gateway's `min_context_budget`.
    budget: int
    replicas: int
    # Headroom's program.
    peer: Path | None


@dataclass(frozen=True)
class _Outcome:
    cache_tokens: int
    agents: int
    arm: str
    uncached_tokens: int
    blind: BlindSteps
    folds: int


def read_runs(data: Path) -> list[Trace]:
    path = data if data.is_file() else find(data / "traces", "swe_mini.jsonl.gz")[0]
    if not (runs := [run for run in traces.read(path) if run.steps]):
        raise AgentMemError(f"{path} holds no reply of a model to replay")
    return runs


def run(data: Path, plan: Plan, plot: Path | None) -> None:
    if unknown := set(plan.arms).difference(ARMS):
        raise AgentMemError(f"There is no arm {min(unknown)}. Choose from: {', '.join(ARMS)}")
    if "headroom" in plan.arms and not plan.peer:
        raise AgentMemError("The arm headroom needs --headroom")
    runs, count = read_runs(data), cache(Meter(plan.tokenizer).counter.count)
    outcomes: list[_Outcome] = []

    def rows() -> Iterator[list[object]]:
        for tokens in plan.caches:
            for agents in plan.agents:
                for arm in plan.arms:
                    outcomes.append(got := _replay(runs, plan, arm, agents, FiniteCache(tokens, count)))
                    yield [tokens, agents, arm, got.uncached_tokens, str(got.blind), got.folds]

    print_table(["Cache", "Agents", "Arm", "Uncached prefill", "Blind steps", "Folds"], rows())
    if plot:
        _plot(plot, outcomes, plan)


def in_turn(runs: Sequence[Trace], agents: int) -> Iterator[tuple[Trace, int]]:
    """When a run ends, the next takes its place."""
    waiting = (deque((trace, step) for step in trace.steps) for trace in runs)
    going = deque(islice(waiting, agents))
    while going:
        steps = going.popleft()
        yield steps.popleft()
        going.extend([steps] if steps else islice(waiting, 1))


def _replay(runs: Sequence[Trace], plan: Plan, arm: str, agents: int, kv: FiniteCache) -> _Outcome:
    blind, folds = BlindSteps(), 0
    with (
        ScriptedEngine(max_model_len=_WINDOW_TOKENS, cache=kv) as engine,
        _clients(plan, arm, engine) as clients,
    ):
        # The replicas take turns in threes, so that none gets the same agents in every round.
        for (trace, step), client in zip(in_turn(runs, agents), cycle(c for c in clients for _ in range(3))):
            engine.default = trace.messages[step]
            usage = client.call("/v1/chat/completions", trace.request(step) | {"model": MODEL})["usage"]
            blind.admit(trace.needs[step], engine.received[0].body)
            folds += usage.get("agentmem", {}).get("folded", False)
            engine.received.clear()
    return _Outcome(kv.capacity_tokens, agents, arm, kv.uncached_tokens, blind, folds)


@contextmanager
def _clients(plan: Plan, arm: str, engine: ScriptedEngine) -> Iterator[list[Client]]:
    with ExitStack() as held:
        if arm in ("direct", "headroom"):
            peer = plan.peer if arm == "headroom" else None
            url = held.enter_context(headroom.running(peer, engine.url)).url if peer else engine.url
            yield [held.enter_context(closing(Client(url)))]
            return
        settings = {"profile": "fast", "tokenizer": plan.tokenizer, "min_context_budget": plan.budget}
        if arm == "fixed":
            settings["context_budget"] = plan.budget
        if plan.replicas > 1:
            settings |= {
                "database_url": held.enter_context(Postgres()).create("crowd"),
                "internal_token": "x",
            }
        yield [held.enter_context(Stack(engine.url, **settings)).client for _ in range(plan.replicas)]


def _plot(path: Path, outcomes: Sequence[_Outcome], plan: Plan) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter, ScalarFormatter

    names = {"direct": "No gateway", "headroom": "Headroom", "gateway": "AgentMem-KV"}
    figure = Figure(figsize=(9, 3.6 * len(plan.caches)), layout="constrained")
    for (prefill, blind), tokens in zip(
        figure.subplots(len(plan.caches), 2, squeeze=False), plan.caches, strict=True
    ):
        for arm in plan.arms:
            own = [got for got in outcomes if (got.arm, got.cache_tokens) == (arm, tokens)]
            agents, label = [got.agents for got in own], names.get(arm, f"A fixed budget of {plan.budget:,}")
            prefill.plot(agents, [got.uncached_tokens / 1e6 for got in own], marker="o", label=label)
            blind.plot(agents, [got.blind.share for got in own], marker="o")
        prefill.set(title="Uncached prefill, millions of tokens", yscale="log", yticks=[1, 2, 5, 10, 20, 40])
        prefill.yaxis.set_major_formatter(ScalarFormatter())
        blind.set(title="Blind steps")
        blind.yaxis.set_major_formatter(PercentFormatter(1, 0))
        blind.locator_params(axis="y", steps=[1, 2, 5, 10])
        for axes in (prefill, blind):
            axes.set(xlabel=f"Agents that share a cache of {tokens:,} tokens", xticks=plan.agents)
            axes.grid(alpha=0.3)
    figure.legend(*prefill.get_legend_handles_labels(), loc="outside lower center", ncols=len(plan.arms))
    figure.savefig(path, dpi=100)
