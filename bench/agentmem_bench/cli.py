"""`agentmem-kv bench`. Each benchmark is imported only when it is run, to keep the command quick to start."""

import importlib.util
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from agentmem_bench.assets.cli import app as assets
from agentmem_bench.prompts import TOKENIZER
from agentmem_kv.errors import AgentMemError

app = typer.Typer(no_args_is_help=True, help="Measure the gateway on public data. See docs/benchmarks.md.")
app.add_typer(assets, name="assets")

Data = Annotated[
    Path, typer.Option(exists=True, metavar="FOLDER", help="The folder that holds the data sets.")
]
Tokenizer = Annotated[str, typer.Option(metavar="NAME", help="The tokenizer that counts.")]
Profile = Annotated[str, typer.Option(metavar="auto|fast|thorough", help="The gateway's profile.")]
Profiles = Annotated[
    list[str] | None, typer.Option("--profile", metavar="NAME", help="Repeatable.", show_default="fast")
]
Protocols = Annotated[
    list[str] | None,
    typer.Option("--protocol", metavar="chat|messages|responses", help="Repeatable.", show_default="chat"),
]
Against = Annotated[
    Path | None, typer.Option(exists=True, file_okay=False, metavar="FOLDER", help="Also run this checkout.")
]
Peer = Annotated[Path | None, typer.Option("--headroom", metavar="PROGRAM", help="Also run this `headroom`.")]
Results = Annotated[Path, typer.Argument(exists=True, file_okay=False, help="A folder that `run` wrote.")]


def _need(module: str) -> None:
    if not importlib.util.find_spec(module):
        raise AgentMemError(f"This needs {module}: install the extra `bench`")


@app.command()
def run(
    matrix: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The matrix, in YAML.")],
    data: Data,
    out: Annotated[Path, typer.Option(file_okay=False, metavar="FOLDER", help="Where the results go.")],
    only: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Only runs whose name holds this. Repeatable.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check data and programs, and list the runs.")
    ] = False,
) -> None:
    """Run workloads × models × arms × repeats, each on a cold engine. Runs already in --out are kept."""
    _need("nltk")
    from agentmem_bench.suite import runner

    if not runner.run(matrix, data, out, only or [], dry=dry_run):
        raise typer.Exit(1)


@app.command()
def verify(results: Results) -> None:
    """Check a folder of results against its checksums, and its summary against its runs."""
    from agentmem_bench.suite.results import verify

    if problems := verify(results):
        raise AgentMemError("\n".join([f"{results} does not verify:", *problems]))
    typer.echo(f"{results} is whole.")


@app.command()
def figures(
    results: Results,
    out: Annotated[
        Path | None, typer.Option(file_okay=False, metavar="FOLDER", show_default="figures, in RESULTS")
    ] = None,
) -> None:
    """Draw a folder of results, as SVG, PDF and PNG."""
    _need("matplotlib")
    from agentmem_bench.suite.figures import draw

    for path in draw(results, out or results / "figures"):
        typer.echo(path)


@app.command()
def replay(
    data: Data,
    tokenizer: Tokenizer = TOKENIZER,
    profile: Profile = "fast",
    headroom: Annotated[
        Path | None, typer.Option(metavar="PROGRAM", help="Also replay through this `headroom`.")
    ] = None,
    protocol: Annotated[
        str,
        typer.Option(
            metavar="chat|messages|responses",
            help="How runs are sent.",
            show_default="chat, or a transcript's own",
        ),
    ] = "",
    arms: Annotated[
        list[str] | None,
        typer.Option("--arm", metavar="gateway|truncation|headroom", help="Repeatable.", show_default="all"),
    ] = None,
) -> None:
    """Replay recorded agent runs: tokens saved beside truncation, and whether the promises hold.

    --data may also be a transcript of Claude Code or Codex, a folder of them, or a file of request bodies.
    """
    from agentmem_bench import replay

    if not replay.run(data, tokenizer, profile, headroom, protocol, arms or []):
        raise typer.Exit(1)


@app.command()
def latency(
    data: Data,
    tokenizer: Tokenizer = TOKENIZER,
    profiles: Profiles = None,
    protocols: Protocols = None,
    against: Against = None,
    headroom: Peer = None,
    rounds: Annotated[int, typer.Option(min=1, metavar="N", help="Of each of ten conversations.")] = 3,
) -> None:
    """Time round trips to an engine that answers at once, with the gateway and without."""
    from agentmem_bench.speed import latency
    from agentmem_bench.speed.rivals import Rivals

    latency.run(
        data, Rivals(tokenizer, profiles or ["fast"], against, headroom), protocols or ["chat"], rounds
    )


@app.command()
def throughput(
    protocols: Protocols = None,
    against: Against = None,
    headroom: Peer = None,
    seconds: Annotated[int, typer.Option(min=3, metavar="N", help="For each arm and protocol.")] = 15,
) -> None:
    """Count the later turns that sixteen clients get in a second."""
    from agentmem_bench.speed import throughput
    from agentmem_bench.speed.rivals import Rivals

    throughput.run(Rivals(checkout=against, peer=headroom), protocols or ["chat"], seconds)


@app.command()
def neighbours(tokenizer: Tokenizer = TOKENIZER, against: Against = None) -> None:
    """Time one tenant's small results while another tenant sends 18 results of 5 MB at once."""
    from agentmem_bench.speed import neighbours

    neighbours.run(tokenizer, against)


@app.command()
def cliffs(tokenizer: Tokenizer = TOKENIZER) -> None:
    """Time later turns after very large results, and folds of very many messages."""
    from agentmem_bench.speed import cliffs

    cliffs.run(tokenizer)


@app.command()
def compare(
    data: Data,
    against: Annotated[
        Path, typer.Option(exists=True, file_okay=False, metavar="FOLDER", help="Another checkout.")
    ],
    budget: Annotated[
        int | None, typer.Option(min=1000, metavar="TOKENS", help="A context budget, to compare folds.")
    ] = None,
    tokenizer: Tokenizer = TOKENIZER,
) -> None:
    """Check that this code sends the same bytes as another checkout, on recorded agent runs.

    --data may also be one file of your own runs, as for `replay`.
    """
    from agentmem_bench import compare

    if not compare.requests(data, against, tokenizer, budget):
        raise typer.Exit(1)


@app.command()
def prefill(
    data: Data,
    upstream: Annotated[str, typer.Option(metavar="URL", help="A vLLM with --enable-prompt-tokens-details.")],
    profile: Profile = "fast",
) -> None:
    """Count what a real vLLM prefills on LoCoMo, and what it finds cached on the next turn."""
    from agentmem_bench import prefill

    prefill.run(data, upstream, profile)


@app.command()
def edits(
    upstream: Annotated[str, typer.Option(metavar="URL", help="An engine whose model can call tools.")],
    tokenizer: Tokenizer = TOKENIZER,
) -> None:
    """Have a real model make small edits, with every line of the file numbered and with few."""
    from agentmem_bench import edits

    edits.run(upstream, tokenizer)


@app.command()
def tasks(
    upstream: Annotated[str, typer.Option(metavar="URL", help="An engine whose model can call tools.")],
    arms: Annotated[
        list[str] | None,
        typer.Option("--arm", metavar="NAME", help="direct or gateway. Repeatable.", show_default="both"),
    ] = None,
    numbers: Annotated[
        list[int] | None, typer.Option("--task", metavar="N", help="Repeatable.", show_default="all")
    ] = None,
    tokenizer: Tokenizer = TOKENIZER,
) -> None:
    """Give a real model small tasks with checkable answers, with the gateway and without."""
    from agentmem_bench import tasks

    tasks.run(upstream, tokenizer, arms or (), numbers or ())


@app.command()
def evidence(
    data: Data,
    sets: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="NAME", help="locomo, outputs or longmemeval. Repeatable.", show_default="all"
        ),
    ] = None,
    arms: Annotated[
        list[str] | None,
        typer.Option(
            "--arm",
            metavar="NAME",
            help="full, truncated, recipe, fast, thorough, auto-cold, auto-warm, dense-only, "
            "rerank-only or rrf. Repeatable.",
            show_default="all",
        ),
    ] = None,
    every: Annotated[int, typer.Option(min=1, metavar="N", help="Take every Nth question of LoCoMo.")] = 1,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also plot evidence against prompt size. Needs the extra `bench`."),
    ] = None,
    data_dir: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep the vectors here, for later runs.")
    ] = None,
    question_last: Annotated[
        bool, typer.Option("--question-last", help="Ask after the result, instead of before it.")
    ] = False,
    tokenizer: Tokenizer = TOKENIZER,
) -> None:
    """Measure how often the prompt holds the evidence, beside baselines and with each stage taken out.

    On `outputs`, it also answers each computed question with one recall call.
    """
    from agentmem_bench import computed, evidence

    if plot:
        _need("matplotlib")
    evidence.run(evidence.Plan(data, tokenizer, sets or (), arms or (), every, plot, data_dir, question_last))
    if (not sets or "outputs" in sets) and not computed.run(data, tokenizer):
        raise typer.Exit(1)


@app.command()
def memory(
    data: Annotated[
        Path | None,
        typer.Option(
            exists=True, metavar="FOLDER", help="The data sets. Without them, only speed is measured."
        ),
    ] = None,
    profile: Annotated[
        str, typer.Option(metavar="fast|thorough", help="`fast` has no dense stream.")
    ] = "thorough",
    memories: Annotated[
        int, typer.Option(min=0, metavar="N", help="The size of the timed scope. 0 skips it.")
    ] = 100_000,
    every: Annotated[int, typer.Option(min=1, metavar="N", help="Take every Nth history.")] = 1,
) -> None:
    """Measure what memory search finds in LongMemEval-S and among changing facts, and its speed."""
    from agentmem_bench.memory import facts, sessions, speed

    if data:
        sessions.run(data, profile, every)
    if data and (data / "factconsolidation").is_dir():
        facts.run(data, profile)
    if memories:
        speed.run(memories)


@app.command()
def consolidation(
    data: Data,
    upstream: Annotated[str, typer.Option(metavar="URL", help="An engine with a real model.")],
    model: Annotated[str, typer.Option(metavar="NAME", help="The model that consolidates and answers.")],
    sessions: Annotated[int, typer.Option(min=1, max=19, metavar="N", help="LoCoMo's sessions to read.")] = 5,
    questions: Annotated[int, typer.Option(min=1, metavar="N", help="The most questions of each set.")] = 25,
) -> None:
    """Have a model answer LoCoMo's and multi-hop questions from memories, before and after consolidation."""
    from agentmem_bench.memory import answers

    answers.run(data, upstream, model, sessions, questions)


@app.command()
def folding(
    data: Data,
    budget: Annotated[int, typer.Option(min=1000, metavar="TOKENS", help="The context budget.")] = 24_000,
    tokenizer: Tokenizer = TOKENIZER,
) -> None:
    """Replay coding agents' runs within a budget, beside no gateway and beside masking old results.

    --data may also be one file of your own runs, as for `replay`.
    """
    from agentmem_bench import folding

    if not folding.run(data, budget, tokenizer):
        raise typer.Exit(1)


@app.command()
def crowd(
    data: Data,
    caches: Annotated[
        list[int] | None,
        typer.Option("--cache", min=1000, metavar="TOKENS", help="Repeatable.", show_default="200000"),
    ] = None,
    agents: Annotated[
        list[int] | None, typer.Option(min=1, metavar="N", help="Repeatable.", show_default="16")
    ] = None,
    arms: Annotated[
        list[str] | None,
        typer.Option(
            "--arm",
            metavar="NAME",
            help="direct, headroom, fixed or gateway. Repeatable.",
            show_default="all",
        ),
    ] = None,
    budget: Annotated[int, typer.Option(min=1000, metavar="TOKENS", help="The least budget.")] = 12_000,
    replicas: Annotated[
        int, typer.Option(min=1, metavar="N", help="Gateways, on PostgreSQL if several.")
    ] = 1,
    headroom: Annotated[Path | None, typer.Option(metavar="PROGRAM", help="For the arm headroom.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also plot by agents. Needs the extra `bench`.")
    ] = None,
    tokenizer: Tokenizer = TOKENIZER,
) -> None:
    """Replay coding agents' runs in turn, on a scripted engine whose cache they must share.

    --data may also be one file of your own runs, as for `replay`.
    """
    from agentmem_bench import crowd

    if plot:
        _need("matplotlib")
    arms = arms or [arm for arm in crowd.ARMS if headroom or arm != "headroom"]
    crowd.run(
        data,
        crowd.Plan(tokenizer, caches or [200_000], agents or [16], arms, budget, replicas, headroom),
        plot,
    )


@app.command()
def crowd_on_vllm(
    data: Data,
    upstream: Annotated[str, typer.Option(metavar="URL", help="A vLLM that nobody else is using.")],
    agents: Annotated[int, typer.Option(min=1, metavar="N")] = 8,
    steps: Annotated[int, typer.Option(min=1, metavar="N", help="Of each agent.")] = 24,
    budget: Annotated[int, typer.Option(min=1000, metavar="TOKENS", help="The least budget.")] = 6000,
) -> None:
    """Run coding agents' recorded steps at the same time on a real vLLM, with the gateway and without."""
    from agentmem_bench import crowd, crowd_on_vllm

    crowd_on_vllm.run(crowd.read_runs(data), upstream, agents, steps, budget)


@app.command()
def marathon(
    steps: Annotated[int, typer.Option(min=10, metavar="N", help="Tool calls in the run.")] = 2000,
    tokenizer: Tokenizer = TOKENIZER,
) -> None:
    """Run one generated conversation far past a 32,000-token window, then recall a fact from its start."""
    from agentmem_bench import marathon

    if not marathon.run(steps, tokenizer):
        raise typer.Exit(1)


class Part(StrEnum):
    chaos = "chaos"
    soak = "soak"
    throughput = "throughput"
    growth = "growth"


@app.command()
def faults(
    parts: Annotated[
        list[Part] | None, typer.Option("--part", help="Repeatable.", show_default="all")
    ] = None,
    seed: Annotated[int, typer.Option(help="Fixes the faults and the conversations.")] = 1,
    count: Annotated[int, typer.Option("--faults", min=1, metavar="N", help="Kills and stalls.")] = 200,
    minutes: Annotated[float, typer.Option(min=0.2, help="How long the streams go on.")] = 10,
    history: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", dir_okay=False, help="Keep every fault, request and prompt, as JSON Lines."
        ),
    ] = None,
) -> None:
    """Check the promises under kills and stalls, then measure many streams, throughput and large inputs.

    It runs on Linux's loopback. The first part needs PostgreSQL's programs and the extra `postgres`.
    """
    from agentmem_bench.faults import chaos, growth, load
    from agentmem_bench.speed import throughput
    from agentmem_bench.speed.rivals import Rivals

    runs = {
        Part.chaos: lambda: chaos.run(seed, count, history),
        Part.soak: lambda: load.soak(60 * minutes),
        Part.throughput: lambda: throughput.run(Rivals(), ["chat"], min(30, 30 * minutes)),
        Part.growth: growth.run,
    }
    passed = [runs[each]() for each in parts or Part]
    if not all(passed):
        raise typer.Exit(1)


@app.command()
def tracing() -> None:
    """Time the same requests through a gateway that exports every span, and one that exports none."""
    from agentmem_bench import tracing

    tracing.run()


@app.command()
def events(
    rate: Annotated[int, typer.Option(min=100, metavar="N", help="Block events a second.")] = 20_000,
    seconds: Annotated[int, typer.Option(min=1, metavar="N", help="How long each run lasts.")] = 20,
) -> None:
    """Publish KV events at a steady rate, and report how far the monitor falls behind."""
    from agentmem_bench import events

    events.run(rate, seconds)


@app.command()
def scale(tokenizer: Tokenizer = TOKENIZER, profile: Profile = "fast") -> None:
    """Time first sight of generated results of 1 MB and 10 MB, and report the retriever's peak memory."""
    from agentmem_bench import scale

    scale.run(tokenizer, profile)


@app.command()
def hooks() -> None:
    """Time `agentmem-kv hook` with the gateway up, down and frozen."""
    from agentmem_bench.speed import hooks

    hooks.run()


@app.command()
def teamwork(
    postgres: Annotated[bool, typer.Option("--postgres", help="With replicas, on PostgreSQL.")] = False,
) -> None:
    """Have 20 agents work through 1,000 dependent actions under kills."""
    from agentmem_bench.faults import teamwork

    if not teamwork.run("postgres" if postgres else "sqlite"):
        raise typer.Exit(1)
