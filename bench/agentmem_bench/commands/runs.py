"""Agents' runs, recorded or generated."""

from pathlib import Path
from typing import Annotated

import typer

from agentmem_bench.commands.options import Data, Profile, Tokenizer, need
from agentmem_cli.replaying.prompts import TOKENIZER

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
def fleet(
    data: Data,
    people: Annotated[
        list[int] | None, typer.Option(min=1, metavar="N", help="Repeatable.", show_default="24")
    ] = None,
    arms: Annotated[
        list[str] | None,
        typer.Option(
            "--arm",
            metavar="NAME",
            help="direct, router, thunder-agent or gateway. Repeatable.",
            show_default="direct and gateway",
        ),
    ] = None,
    gpus: Annotated[int, typer.Option(min=1, metavar="N")] = 1,
    host_tokens: Annotated[int, typer.Option(min=0, metavar="TOKENS", help="Of each GPU's host tier.")] = 0,
    window: Annotated[int, typer.Option(min=32_768, max=400_000, metavar="TOKENS")] = 262_144,
    replicas: Annotated[
        int, typer.Option(min=1, metavar="N", help="Gateways, on PostgreSQL if several.")
    ] = 1,
    lopsided: Annotated[bool, typer.Option("--lopsided", help="All but one are one owner's agents.")] = False,
    speed: Annotated[float, typer.Option(min=0, help="Times as fast as life. 0 simulates the time.")] = 20,
    upstream: Annotated[str, typer.Option(metavar="URL", help="An idle vLLM, in place of the model.")] = "",
    from_tokens: Annotated[
        int, typer.Option(min=0, metavar="TOKENS", help="Join sessions at this size.")
    ] = 0,
    minutes: Annotated[float, typer.Option(min=0, help="Of each run.", show_default="until 60% is done")] = 0,
    seed: int = 0,
    jobs: Annotated[int, typer.Option(min=1, metavar="N", help="Runs at once. They mostly wait.")] = 1,
    peers: Annotated[Path, typer.Option(metavar="FOLDER", help="Of the peers' programs.")] = Path(
        ".venv-schedulers/bin"
    ),
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Needs the extra `bench`.")] = None,
    tokenizer: Tokenizer = TOKENIZER,
) -> None:
    """Replay many people's sessions, with their pauses, on a model of a GPU or on a real one.

    --data is a folder of transcripts, or WEKA's timings.
    """
    from agentmem_bench.fleet import replay
    from agentmem_cli.simulation.gpu import Hardware

    if plot:
        need("matplotlib")
    people, arms, hardware = people or [24], arms or ["direct", "gateway"], Hardware(host_tokens=host_tokens)
    plan = replay.Plan(
        tokenizer,
        people,
        arms,
        hardware,
        gpus,
        window,
        replicas,
        lopsided,
        speed,
        seed,
        peers,
        upstream,
        from_tokens,
        minutes,
    )
    replay.run(data, plan, plot, jobs)


@app.command()
def crowd_on_vllm(
    data: Data,
    upstream: Annotated[str, typer.Option(metavar="URL", help="A vLLM that nobody else is using.")],
    agents: Annotated[int, typer.Option(min=1, metavar="N")] = 8,
    steps: Annotated[int, typer.Option(min=1, metavar="N", help="Of each agent.")] = 24,
) -> None:
    """Run coding agents' recorded steps at the same time on a real vLLM, with the gateway and without."""
    from agentmem_bench import crowd_on_vllm

    crowd_on_vllm.run(data, upstream, agents, steps)


@app.command()
def marathon(
    steps: Annotated[int, typer.Option(min=10, metavar="N", help="Tool calls in the run.")] = 2000,
    tokenizer: Tokenizer = TOKENIZER,
) -> None:
    """Run one generated conversation far past a 32,000-token window, then recall a fact from its start."""
    from agentmem_bench import marathon

    if not marathon.run(steps, tokenizer):
        raise typer.Exit(1)
