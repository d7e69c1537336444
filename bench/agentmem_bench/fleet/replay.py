"""Running each arm for each number of people, over HTTP or in simulated time."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

from agentmem_bench.cluster import Cluster
from agentmem_bench.fleet import peers, workloads
from agentmem_bench.fleet.people import People
from agentmem_bench.fleet.real_gpu import RealGpu
from agentmem_bench.modelled import ModelledGpu
from agentmem_bench.report import print_table, progress
from agentmem_bench.scripted import ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_cli.replaying.prompts import Meter
from agentmem_cli.replaying.trace import Trace
from agentmem_cli.simulation.fleet import Figures, Fleet, Session
from agentmem_cli.simulation.gpu import Hardware
from agentmem_kv.errors import AgentMemError
from agentmem_kv.settings import Settings

ARMS = {
    "direct": "No gateway",
    "router": "vllm-router",
    "thunder-agent": "ThunderAgent",
    "gateway": "AgentMem-KV",
}
_LONE, _CROWD = "lone-owner", "crowd-owner"


@dataclass(frozen=True)
class Plan:
    tokenizer: str
    people: Sequence[int]
    arms: Sequence[str]
    hardware: Hardware
    gpus: int
    window_tokens: int
    replicas: int
    # Whether all people but one are one owner's agents.
    is_lopsided: bool
    # How much faster than life it runs over HTTP. With 0 it runs in simulated time.
    speed: float
    seed: int
    # The folder that holds the peers' programs.
    programs: Path
    # A real vLLM that takes the model's place.
    upstream: str = ""
    # A short run joins each session where its prompt has so many tokens, and ends after so long.
    from_tokens: int = 0
    minutes: float = 0

    def owners(self, people: int) -> list[str]:
        return (
            [_LONE, *[_CROWD] * (people - 1)]
            if self.is_lopsided
            else [f"person-{at}" for at in range(people)]
        )


def run(data: Path, plan: Plan, plot: Path | None, jobs: int) -> None:
    """Each run has a process of its own, and `jobs` of them go at once."""
    if unknown := set(plan.arms).difference(ARMS if plan.speed else ("direct", "gateway")):
        raise AgentMemError(f"There is no arm {min(unknown)}{'' if plan.speed else ' in simulated time'}")
    if plan.upstream and (plan.speed, plan.gpus, jobs, "router" in plan.arms) != (1, 1, 1, False):
        raise AgentMemError("--upstream needs --speed 1, one GPU and one job, and has no arm router")
    if plan.minutes and not plan.speed:
        raise AgentMemError("--minutes needs a run over HTTP, so --speed must not be 0")
    meter, traces, speeds = Meter(plan.tokenizer), list[Trace](), dict[str, list[float]]()
    if data.suffix != ".gz":
        traces = workloads.transcripts(data, meter, plan.from_tokens, plan.window_tokens)
    elif plan.speed:
        raise AgentMemError("Timings have no text to send. Replay them with --speed 0")
    sessions = [workloads.as_session(each, meter) for each in traces]
    sessions = sessions or [*workloads.timings(data, plan.window_tokens)]
    sizes = [
        each.head_tokens + step.kept_tokens + step.new_tokens for each in sessions for step in each.steps
    ]
    progress(f"{len(sessions):,} sessions, {len(sizes):,} steps, a median prompt of {median(sizes):,.0f}")
    runs = [*product(plan.people, plan.arms)]

    def rows(pool: Executor) -> Iterator[list[object]]:
        outcomes = pool.map(partial(_run_one, traces if plan.speed else [], sessions, plan), runs)
        for (people, arm), (figures, blind) in zip(runs, outcomes, strict=True):
            speeds.setdefault(arm, []).append(figures.steps_a_minute)
            yield [people, ARMS[arm], *_cells(figures, plan), blind]

    columns = ["Steps a minute", "Wait: mean, P95, worst", "Uncached a step", "Held", "Folds"]
    lopsided = ["Lone agent and the others: mean wait; mean hold"] * plan.is_lopsided
    with ProcessPoolExecutor(jobs, max_tasks_per_child=1) as pool:
        print_table(["People", "Arm", *columns, *lopsided, "Blind steps"], rows(pool))
    if plot:
        _plot(plot, plan, speeds)


def _run_one(
    traces: Sequence[Trace], sessions: Sequence[Session], plan: Plan, run: tuple[int, str]
) -> tuple[Figures, str]:
    owners, arm = plan.owners(run[0]), run[1]
    if not plan.speed:
        fleet = Fleet(plan.hardware, plan.gpus, Settings.model_validate({}) if arm == "gateway" else None)
        return fleet.run(sessions, owners, plan.seed), ""
    people = People([*zip(traces, sessions, strict=True)], plan.speed, plan.seed, plan.minutes)
    count, urls = Meter(plan.tokenizer).count, list[str]()
    with ExitStack() as held:
        for _ in range(plan.gpus):
            gpu = RealGpu(plan.upstream) if plan.upstream else ModelledGpu(plan.hardware, count, plan.speed)
            engine = ScriptedEngine(max_model_len=plan.window_tokens, keeps_requests=False, gpu=gpu)
            held.enter_context(engine).default = people.reply
            urls.append(engine.url)
        people.work(held.enter_context(_in_front(urls, plan, arm, owners)), owners, arm)
    return people.figures, str(people.blind_steps()) if arm == "gateway" else ""


def _cells(figures: Figures, plan: Plan) -> list[object]:
    waits = f"{figures.mean_wait_s():.0f}, {figures.wait_s(0.95):.0f}, {figures.wait_s(1):.0f} s"
    steps = len(figures.steps)
    cells = [
        f"{figures.steps_a_minute:.1f}",
        waits,
        figures.uncached_tokens // steps,
        figures.held_steps,
        figures.folds,
    ]
    means = (
        f"{mean(_LONE):.1f}, {mean(_CROWD):.1f} s" for mean in (figures.mean_wait_s, figures.mean_hold_s)
    )
    return [*cells, *(["; ".join(means)] if plan.is_lopsided else [])]


@contextmanager
def _in_front(
    upstreams: Sequence[str], plan: Plan, arm: str, owners: Sequence[str]
) -> Iterator[Sequence[str]]:
    settings = {
        "profile": "fast",
        "tokenizer": plan.tokenizer,
        "max_hold_s": Settings.model_validate({}).max_hold_s / plan.speed,
        "drain_s": 0,
        "api_keys": ",".join(f"{owner}:team:{owner}" for owner in dict.fromkeys(owners)),
    }
    if arm == "direct":
        yield upstreams
    elif arm == "router":
        with peers.router(
            plan.programs, upstreams, *peers.scheduling_flags(plan.hardware, plan.speed)
        ) as url:
            yield [url]
    elif arm == "thunder-agent":
        with peers.thunder_agent(plan.programs, upstreams, plan.speed) as url:
            yield [url]
    elif plan.replicas > 1:
        with Cluster(" ".join(upstreams), {"gateway": plan.replicas}, **settings) as cluster:
            yield [each.url for each in cluster.of("gateway")]
    else:
        with Stack(" ".join(upstreams), None, **settings) as stack:
            yield [stack.url]


def _plot(path: Path, plan: Plan, speeds: dict[str, list[float]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for arm, own in reversed(speeds.items()):
        axes.plot(plan.people, own, marker="o", label=ARMS[arm], linewidth=3 if arm == "gateway" else 1.5)
    axes.set(
        title="On a model of a GPU", xlabel="People", ylabel="Steps a minute", xticks=plan.people, ylim=0
    )
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=100)
