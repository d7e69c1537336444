"""Agents' runs, recorded or generated."""

from pathlib import Path
from typing import Annotated

import typer

from agentmem_bench.commands.options import Data, Profile, Tokenizer, need
from agentmem_bench.prompts import TOKENIZER

app = typer.Typer()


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
        need("matplotlib")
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
